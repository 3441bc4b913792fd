"""State that the panel's pages share: the open case, the selection and the parameter node."""
