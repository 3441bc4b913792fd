"""Times a cohort's tables and contact sheet, beyond measuring.

    python Testing/benchmarks/cohort_benchmark.py DATA [CASES]

It measures the first 200 of DATA/masks into one folder, with their eGFRs from `clinical.csv`.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from KidneyTumorSegLib import Case, read_mask, read_scan
from KidneyTumorSegLib.batch.given_entries import GivenEntries
from KidneyTumorSegLib.batch.measure_masks import MeasureOptions, measure_masks
from KidneyTumorSegLib.cohort import output_directory
from KidneyTumorSegLib.cohort.clinical_table import read_clinical
from KidneyTumorSegLib.export import preview

# CPU seconds, by function.
spent = Counter()


def counting(module, name):
    function = getattr(module, name)

    def counted(*arguments):
        start = time.process_time()
        result = function(*arguments)
        spent[name] += time.process_time() - start
        return result

    return patch.object(module, name, counted)


def measured(masks, output, options):
    """CPU seconds in all, for previews, and for the tables and the sheet."""
    spent.clear()
    start = time.process_time()
    with (
        counting(preview, "write_preview"),
        counting(output_directory, "update_overview"),
        counting(output_directory, "read_catalog"),
    ):
        outcomes = list(measure_masks(masks, output, options, lambda text: None))
    assert not any(outcome.error for outcome in outcomes)
    tables_s = spent["update_overview"] + spent["read_catalog"]
    return time.process_time() - start, spent["write_preview"], tables_s


def main(data, count):
    *masks, last = sorted((data / "masks").glob("*.nii.gz"))[: count + 1]
    options = MeasureOptions(
        entries=GivenEntries(clinical=read_clinical(data / "masks/clinical.csv"))
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        each = [seconds / count for seconds in measured(masks, scratch / "cohort", options)]
        print(f"{count} cases, CPU seconds each:", end=" ")
        print("{:.3f} in all, {:.3f} for the preview, {:.4f} for tables and sheet".format(*each))
        for folder, size in (("alone", 0), ("cohort", count)):
            tables_s = measured([last], scratch / folder, options)[2]
            print(f"Adding one case to {size}: {tables_s:.3f} s for tables and sheet")
        whole = data / "whole" / "case_00001"
        case = Case(read_mask(whole), ct=read_scan(whole))
        assert case.structures
        start = time.process_time()
        preview.write_preview(case, scratch / "preview.jpg")
        print(f"A preview with its CT: {time.process_time() - start:.3f} s")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int([*sys.argv, 200][2]))
