"""The base class of the panel's pages, and the widget wrappers that several pages use."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from .. import resourcePath
from ..NodeTypes import Node
from ..session.PanelSession import PanelSession

# The backgrounds are translucent, so that they suit both the light and the dark theme.
DEFAULT_BACKGROUND = "transparent"
WARNING_BACKGROUND, ERROR_BACKGROUND = "rgba(255, 180, 0, 70)", "rgba(230, 40, 40, 70)"
EXPORT_DIRECTORY_SETTING = "KidneyTumorSeg/ExportFolder"


class PanelPage:
    """A page that is loaded from `Resources/UI/<uiName>.ui`. Its child widgets are in `ui`."""

    def __init__(self, uiName: str, session: PanelSession, layout: qt.QLayout) -> None:
        self.session, self.logic, self.parameters = session, session.logic, session.parameters
        self.widget = slicer.util.loadUI(resourcePath(f"UI/{uiName}.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        layout.addWidget(self.widget)
        session.changed.append(self.updateWidgets)

    def updateWidgets(self) -> None:
        """Update the widgets from the session. It is called after every session change."""
        raise NotImplementedError

    def connectButtons(self, **slots: Callable[[], object]) -> None:
        """Connect the `clicked()` signal of each named button in `ui` to its slot."""
        for buttonName, slot in slots.items():
            getattr(self.ui, buttonName).connect("clicked()", slot)

    def bindCheckBox(self, checkBox: qt.QCheckBox, attribute: str) -> None:
        """Synchronize `checkBox` in both directions with that attribute of `PanelParameters`."""
        parameters = self.parameters
        checkBox.connect("clicked(bool)", lambda checked: setattr(parameters, attribute, checked))
        self.session.changed.append(lambda: checkBox.setChecked(getattr(parameters, attribute)))

    def openPath(self, path: Path) -> None:
        """Open a file or directory with the system's default application."""
        if not qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path))):
            self.session.showMessage(_("No application can open {path}").format(path=path), True)


def setPlainText(edit: qt.QPlainTextEdit, text: str, background: str = DEFAULT_BACKGROUND) -> None:
    """Set the text and background color if they differ, which preserves the scroll position."""
    styleSheet = f"QPlainTextEdit {{ background: {background if text else DEFAULT_BACKGROUND}; }}"
    if (edit.plainText, edit.styleSheet) != (text, styleSheet):
        edit.plainText, edit.styleSheet = text, styleSheet


def setLabelText(label: qt.QLabel, text: str) -> None:
    """Set the label's text, and repeat it as the tooltip in case a narrow panel clips it."""
    label.text, label.toolTip = text, text and f"<p>{html.escape(text)}</p>"


def createNodeSelector(
    container: qt.QWidget, className: str, toolTip: str, onChange: Callable[[Node | None], None]
) -> slicer.qMRMLNodeComboBox:
    """Add a combo box for nodes of exactly the MRML class `className` to `container`."""
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = [className]
    selector.showChildNodeTypes = False
    selector.noneEnabled = True
    selector.addEnabled = selector.removeEnabled = False
    selector.toolTip = toolTip
    # A long node name must not widen the panel.
    selector.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
    selector.setMRMLScene(slicer.mrmlScene)
    selector.connect("currentNodeChanged(vtkMRMLNode*)", onChange)
    container.layout().addWidget(selector)
    return selector


def promptForDirectory(title: str, initialDirectory: str) -> str:
    """Show a directory dialog. Return the selected path, or an empty string if canceled."""
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, initialDirectory)


def getDefaultExportDirectory() -> str:
    """Return the last export directory of any scene, or else the documents or home directory."""
    documents = qt.QStandardPaths.writableLocation(qt.QStandardPaths.DocumentsLocation)
    candidates = (str(qt.QSettings().value(EXPORT_DIRECTORY_SETTING) or ""), documents)
    return next((path for path in candidates if path and Path(path).is_dir()), str(Path.home()))


def storeExportDirectory(directory: str) -> None:
    """Save `directory` in the application settings as the default for the next export."""
    qt.QSettings().setValue(EXPORT_DIRECTORY_SETTING, directory)


def promptForExportDirectory() -> str:
    """Ask for the parent directory of an export. Return an empty string if canceled."""
    title = _("Export to a new subdirectory of")
    if directory := promptForDirectory(title, getDefaultExportDirectory()):
        storeExportDirectory(directory)
    return directory


class TextField:
    """A line edit for a stored value. `onChange` receives the text when editing finishes."""

    def __init__(self, edit: qt.QLineEdit, onChange: Callable[[str], None]) -> None:
        self.edit, self._onChange = edit, onChange
        self._displayed: tuple[str, object] | None = None
        edit.connect("editingFinished()", self._commitText)

    @property
    def text(self) -> str:
        # Windows Explorer's "Copy as path" adds the quotes.
        return self.edit.text.strip().removeprefix('"').removesuffix('"')

    def displayValue(self, value: str, owner: object = None) -> None:
        """Show `value` if it or its `owner` has changed, so that a refresh keeps partial input."""
        if (value, owner) != self._displayed:
            self._displayed, self.edit.text = (value, owner), value

    def _commitText(self) -> None:
        self._onChange(self.text)


class PathField(TextField):
    """A directory field with a Browse button; or a file field, given a Qt `fileFilter`."""

    def __init__(
        self,
        edit: qt.QLineEdit,
        browseButton: qt.QPushButton,
        onChange: Callable[[str], None],
        fileFilter: str = "",
    ) -> None:
        super().__init__(edit, onChange)
        self.browseButton, self._fileFilter = browseButton, fileFilter
        browseButton.connect("clicked()", self._promptForPath)

    def _promptForPath(self) -> None:
        if self._fileFilter:
            window, title = slicer.util.mainWindow(), _("Choose a file")
            path = qt.QFileDialog.getOpenFileName(window, title, self.text, self._fileFilter)
        else:
            path = promptForDirectory(_("Choose a directory"), self.text)
        if path:
            self.edit.text = path
            self._commitText()


class ReadOnlyTable:
    """A table of plain-text rows, whose last column wraps.

    Args:
        widget: The table widget.
        onRowSelected: Receives the row index after a click or Enter.
        followArrowKeys: Whether moving the selection with the arrow keys also calls it.
    """

    def __init__(
        self,
        widget: qt.QTableWidget,
        onRowSelected: Callable[[int], None],
        followArrowKeys: bool = True,
    ) -> None:
        self.widget, self._onRowSelected = widget, onRowSelected
        self._rows: list[Sequence[str]] = []
        self.activatedColumnIndex = 0
        widget.verticalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        widget.connect("cellClicked(int,int)", self._onCellActivated)
        widget.connect("cellActivated(int,int)", self._onCellActivated)
        if followArrowKeys:
            widget.connect("itemSelectionChanged()", self._onSelectionChanged)
        self._resizeColumns()

    def setRows(self, rows: Sequence[Sequence[str]]) -> None:
        """Replace the cell texts if they differ, without emitting signals."""
        if list(rows) == self._rows:
            return
        table, self._rows = self.widget, list(rows)
        table.blockSignals(True)
        table.clearContents()
        table.setRowCount(len(rows))
        for rowIndex, cells in enumerate(rows):
            for columnIndex, text in enumerate(cells):
                table.setItem(rowIndex, columnIndex, qt.QTableWidgetItem(text))
        table.blockSignals(False)
        self._resizeColumns()

    def setCheckStates(self, states: Sequence[bool]) -> None:
        """Show a check box in each row. A click calls `onRowSelected`, and does not toggle it."""
        for rowIndex, isChecked in enumerate(states):
            item = self.widget.item(rowIndex, 0)
            item.setFlags(qt.Qt.ItemIsEnabled | qt.Qt.ItemIsSelectable)
            item.setCheckState(qt.Qt.Checked if isChecked else qt.Qt.Unchecked)
        self._resizeColumns()

    def setSelectedRow(self, rowIndex: int | None) -> None:
        """Select a row, or clear the selection with None, without calling `onRowSelected`."""
        self.widget.blockSignals(True)
        if rowIndex is None:
            self.widget.clearSelection()
        elif rowIndex != self._getSelectedRow():
            self.widget.selectRow(rowIndex)
        self.widget.blockSignals(False)

    def _resizeColumns(self) -> None:
        for columnIndex in range(self.widget.columnCount - 1):
            self.widget.resizeColumnToContents(columnIndex)

    def _getSelectedRow(self) -> int | None:
        return next((item.row() for item in self.widget.selectedItems()), None)

    def _onSelectionChanged(self) -> None:
        if (rowIndex := self._getSelectedRow()) is not None:
            self._onRowSelected(rowIndex)

    def _onCellActivated(self, rowIndex: int, columnIndex: int) -> None:
        self.activatedColumnIndex = columnIndex
        self._onRowSelected(rowIndex)
