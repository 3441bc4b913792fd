"""The public methods of `KidneyTumorSegLogic`, in one base class for each topic."""
