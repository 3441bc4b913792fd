"""One host, one panel and one worker process for all tests; an empty scene for each."""

import os
from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if TEST_DIRECTORY in item.path.parents:
            item.add_marker(pytest.mark.slicer)


@pytest.fixture(scope="session")
def application():
    from .host import IN_APPLICATION, start_host

    application = start_host()
    widget = application.openPanel()
    yield application
    # The application does so itself when it quits.
    if not IN_APPLICATION:
        widget.cleanup()


@pytest.fixture
def host(application):
    from .scene_helpers import remove_data_nodes

    yield application
    application.exitModule()
    application.widget.logic.cancel()
    remove_data_nodes()
    application.widget.logic.marginMm = 5
    parameters = application.widget.panel.parameters
    parameters.showMargin = parameters.showLandmarks = parameters.showRemnant = False
    parameters.showRibs = parameters.showSpine = parameters.showSkin = False
    parameters.step, parameters.batchClinical = 0, ""
    application.waitUntilIdle()


@pytest.fixture
def camera(host):
    """The 3D view's camera. The fake application must have it before a case is displayed."""
    return host.get3DViewNodes()[1]


@pytest.fixture
def real_views(host):
    """The layout manager, for a test that needs a mouse in Slicer's own views."""
    import slicer

    from .host import IN_APPLICATION

    if not IN_APPLICATION:
        pytest.skip("needs the Slicer application: see -m application")
    return slicer.app.layoutManager()


@pytest.fixture
def logic(host):
    """A logic instance, as the Python console creates it."""
    return host.module.KidneyTumorSegLogic()


@pytest.fixture
def panel(host):
    host.widget.panel.session.showMessage("")
    host.enterModule()
    return host.widget.panel


@pytest.fixture
def ct(host, phantom):
    from .scene_helpers import add_ct

    return add_ct(phantom.scan)


@pytest.fixture
def saved_scene(tmp_path):
    """A directory for a saved scene. With `SAVED_SCENE`, it outlives this application session."""
    return Path(os.environ.get("SAVED_SCENE", tmp_path))


@pytest.fixture
def truth(ct, phantom):
    """A segmentation node with the phantom's ground truth, independent of the model."""
    from .scene_helpers import add_segmentation, get_ground_truth_segments

    return add_segmentation(ct, get_ground_truth_segments(phantom))


@pytest.fixture
def shown(host, panel, truth):
    """The panel at its Check step, showing `truth`."""
    from .scene_helpers import show_parent_tabs

    panel.study.segmentationSelector.setCurrentNode(truth)
    show_parent_tabs(panel.check.widget)
    host.waitUntilIdle()
    return panel
