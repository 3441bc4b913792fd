"""Seeded random sequences of user actions on one result, with the invariants that must hold."""

import numpy as np

from helpers.result_directories import (
    CONTRALATERAL_RAS_MM,
    TUMOR_RAS_MM,
    assert_exports_match_mask,
    get_overrides,
    paint_nifti,
    paint_segment,
    read_measurements_json,
)
from helpers.scans import create_sphere_mask
from KidneyTumorSegLib import read_mask
from KidneyTumorSegLib.planning.nephrometry.scores import COMPONENT_CHOICES

TUMOR_CENTERS_RAS_MM = {"left": TUMOR_RAS_MM, "right": CONTRALATERAL_RAS_MM}


class SimulatedUser:
    """Acts through the CLI, and independently tracks the expected mask and user inputs."""

    STEPS = ("segment", "click", "edit", "overrule", "enter", "measure", "export", "rerun")

    def __init__(self, run, ct, out, seed):
        self.run, self.ct, self.out, self.folder = run, ct, out, out / "ct"
        self.random = np.random.default_rng(seed)
        self.egfr, self.margin_mm, self.values = None, 5, {"left": {}, "right": {}}
        self.expected, self.edited = read_mask(self.folder), False

    def play(self, rounds):
        """Run every step once per round, in random order, checking the invariants after each."""
        for _ in range(rounds):
            for step in self.random.permutation(self.STEPS):
                getattr(self, step)()
                self.check()

    def choose(self, options):
        return options[self.random.integers(len(options))]

    def command(self, *arguments):
        self.run(*arguments)

    def measure(self, *options):
        ct = self.choose([[], ["--ct", self.ct]])
        self.command("measure", self.folder, "-o", self.out, *ct, *options)

    def rerun(self):
        self.command("segment", self.ct.parent, "-o", self.out)

    def segment(self):
        self.command("segment", self.ct, "-o", self.out, "--overwrite")
        self.expected, self.edited = read_mask(self.folder), False

    def click(self):
        point = np.add(TUMOR_RAS_MM, self.random.uniform(-3, 3, 3)).round(1)
        self.command("segment", self.ct, "-o", self.out, f"--tumor-at={','.join(map(str, point))}")
        self.after_click()

    def after_click(self):
        """Assert that the click changed no voxel far from its tumor, and adopt the new mask."""
        before, self.expected = self.expected, read_mask(self.folder)
        changed = before.array != self.expected.array
        assert not changed[~create_sphere_mask(before, TUMOR_RAS_MM, 40)].any()
        self.edited = None if changed.any() else self.edited

    def stroke(self):
        """Paint or erase a tumor on one side in the expected mask, and return the brush."""
        center, erase = (
            TUMOR_CENTERS_RAS_MM[self.choose(list(TUMOR_CENTERS_RAS_MM))],
            self.random.random() < 0.3,
        )
        radius_mm = 26 if erase else self.random.uniform(9, 25)
        label = 0 if erase else 2
        array = np.where(
            create_sphere_mask(self.expected, center, radius_mm), label, self.expected.array
        )
        self.edited = None if (array == self.expected.array).all() else True
        self.expected = self.expected.with_array(array)
        return center, radius_mm, label

    def edit(self):
        center, radius_mm, label = self.stroke()
        if label and (self.folder / "segmentation.seg.nrrd").exists() and self.sides():
            paint_segment(self.folder, center, radius_mm)
        else:
            paint_nifti(self.folder, center, radius_mm, label)
        self.choose([self.measure, self.rerun])()

    def sides(self):
        return [tumor["side"] for tumor in read_measurements_json(self.folder)["tumors"]]

    def judgment(self):
        """Choose a tumor number, a component and an override value; None removes the override."""
        side = self.choose(self.sides())
        name = self.choose([*self.values[side], "R", "N", "hilar"])
        value = self.choose([*COMPONENT_CHOICES[name], None])
        self.values[side] = {k: v for k, v in (self.values[side] | {name: value}).items() if v}
        return self.sides().index(side) + 1, name, value

    def overrule(self):
        if self.sides():
            number, name, value = self.judgment()
            self.measure("--overrule", f"{number}:{name}={value or ''}")

    def enter(self):
        if self.random.random() < 0.5:
            self.egfr = int(self.random.integers(30, 120))
            self.measure("--egfr", self.egfr)
        else:
            self.margin_mm = int(self.random.integers(0, 15))
            self.measure("--margin-mm", self.margin_mm)

    def export(self):
        self.measure("--export", self.choose(["seg.nrrd,csv", "seg.nrrd,stl", "csv,report"]))

    def check(self):
        assert_exports_match_mask(self.folder)
        stored = read_measurements_json(self.folder)
        assert [path.name for path in self.out.glob("[!.]*/")] == ["ct"]
        assert np.array_equal(read_mask(self.folder).array, self.expected.array)
        assert self.edited in (None, stored["edited"]) and stored["margin_mm"] == self.margin_mm
        if len(set(self.sides())) == 1:
            assert (stored["egfr"] or {}).get("before") == self.egfr
        for side in set(self.sides()):
            assert get_overrides(stored["tumors"][self.sides().index(side)]) == self.values[side]
