"""The panel's Qt pages. They display the session's state, and keep only presentation state."""
