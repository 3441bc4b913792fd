"""Takes the screenshots in Resources/Screenshots, inside the Slicer application, and quits it.

Slicer --additional-module-path KidneyTumorSeg --python-script tools/make_screenshots.py [SCENE]

`application.png` shows the synthetic phantom. `model.png` is the 3D view alone, with the tumor
resected, of the phantom or of the study in a saved SCENE. No screenshot contains a patient's CT.
"""

import sys
import time
import traceback
from pathlib import Path

import slicer

SCREENSHOTS = Path(__file__).resolve().parents[1] / "Resources" / "Screenshots"
WINDOW_PIXELS = (1366, 745)
IDLE_DURATION_S = 3
EXAMPLE_EGFR = 72
# For PNG, Qt's lowest quality is the highest lossless compression.
PNG_QUALITY = 0


def main(scene: str | None = None) -> None:
    from KidneyTumorSegPanel.session.Parameters import PlanTab, WorkflowStep

    window, layouts = slicer.util.mainWindow(), slicer.app.layoutManager()
    window.showNormal()
    window.resize(*WINDOW_PIXELS)
    slicer.util.selectModule("KidneyTumorSeg")
    panel = slicer.util.getModuleWidget("KidneyTumorSeg").panel
    session = panel.session

    def wait_until_idle() -> None:
        last_busy_time = time.monotonic()
        while time.monotonic() < last_busy_time + IDLE_DURATION_S:
            slicer.app.processEvents()
            time.sleep(0.01)
            if (
                not session.isIdle
                or session.measurementUpdater.isStale
                or session.planningUpdater.isBusy
                or panel.viewController.isBusy
            ):
                last_busy_time = time.monotonic()
        slicer.app.processEvents()
        slicer.util.forceRenderAllViews()

    for button in (panel.study.ui.phantomButton, panel.study.ui.segmentButton):
        button.click()
        wait_until_idle()
    session.parameters.showMargin = True
    session.setStep(WorkflowStep.PLAN)
    panel.plan.ui.pages.currentIndex = int(PlanTab.RESECTION)
    session.logic.setEgfr(session.node, EXAMPLE_EGFR)
    wait_until_idle()
    window.grab().save(str(SCREENSHOTS / "application.png"), "PNG", PNG_QUALITY)
    if scene:
        slicer.mrmlScene.Clear(0)
        slicer.util.loadScene(scene)
        wait_until_idle()
        if session.node is None:
            panel.study.ui.segmentButton.click()
            wait_until_idle()
    session.parameters.showRemnant = True
    session.setStep(WorkflowStep.SHARE)
    layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)
    wait_until_idle()
    view = layouts.threeDWidget(0).threeDView()
    view.cameraNode().GetCamera().Dolly(1.05)
    view.cameraNode().ResetClippingRange()
    wait_until_idle()
    view.grab().save(str(SCREENSHOTS / "model.png"), "PNG", PNG_QUALITY)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception:
        traceback.print_exc()
    slicer.util.exit()
