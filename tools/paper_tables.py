"""The papers' tables: each row's config, and the figures that the paper prints for it."""

from typing import NamedTuple

from mmseg_svl.evaluation.tables import HARD_FIGURES


class Column(NamedTuple):
    title: str
    trained_on: str  # the config's suffix
    tested_on: str  # a data set's name in results
    hard: str | None = None  # a figure of the hard cases, in place of the BER


class PaperTable(NamedTuple):
    family: str
    columns: list[Column]
    rows: dict[str, tuple[str, list[float]]]  # name: (its config, the paper's figures)


_SBU, _UCF, _ISTD = Column("SBU", "sbu", "SBU"), Column("UCF", "sbu", "UCF"), Column("ISTD", "istd", "ISTD")
_MERGED_HARD = [Column(title, "sbu", "SBU + UCF", key) for title, key in HARD_FIGURES.items()]

TABLES = {
    "svl-1": PaperTable("svl", [_SBU, _UCF, _ISTD], {"SVL": ("table2_6_crf", [2.43, 5.69, 0.91])}),
    "svl-2": PaperTable(
        "svl",
        [_SBU, _UCF, _ISTD],
        {
            "baseline": ("table2_1_baseline", [3.65, 7.78, 1.92]),
            "global": ("table2_2_global", [2.94, 6.51, 1.61]),
            "local": ("table2_3_local", [2.75, 6.14, 1.12]),
            "both": ("table2_4_both", [2.58, 6.03, 1.06]),
            "ratio": ("table2_5_ratio", [2.46, 5.70, 1.04]),
            "CRF": ("table2_6_crf", [2.43, 5.69, 0.91]),
        },
    ),
    "svl-3": PaperTable("svl", _MERGED_HARD, {"SVL": ("table2_6_crf", [4.46, 7.22, 7.94, 73.01])}),
    "svl-4": PaperTable(
        "svl",
        [_SBU, _UCF, *_MERGED_HARD],
        {
            "T0": ("table4_t0_shadow", [2.43, 5.69, 4.46, 7.22, 7.94, 73.01]),
            "T1": ("table4_t1_dark", [3.11, 7.62, 5.48, 9.08, 10.84, 66.28]),
            "T2": ("table4_t2_illumination", [2.88, 6.26, 5.97, 8.35, 7.66, 72.19]),
            "T3": ("table4_t3_irrelevant", [2.75, 6.35, 5.26, 8.51, 8.00, 72.32]),
            "T4": ("table4_t4_learned", [3.04, 6.88, 6.38, 9.55, 9.87, 67.88]),
            "P1": ("table4_p1_keywords", [2.51, 5.77, 4.65, 8.38, 9.03, 69.13]),
            "P2": ("table4_p2_definitions", [2.53, 6.01, 4.82, 8.02, 8.90, 70.56]),
            "P3": ("table4_p3_attributes", [2.46, 5.82, 4.91, 7.99, 6.67, 75.77]),
        },
    ),
    "dark-1": PaperTable("dark_region", [_SBU, _UCF, _ISTD], {"full": ("table3_full", [3.04, 7.75, 1.33])}),
    "dark-2": PaperTable(
        "dark_region",
        [_SBU],
        {
            "intensity-50": ("table2_intensity_50", [3.57]),
            "intensity-100": ("table2_intensity_100", [3.43]),
            "intensity-150": ("table2_intensity_150", [3.64]),
            "CAN24": ("table2_can24", [3.35]),
            "deeper-DRR": ("table2_deeper_drr", [3.38]),
            "DRR": ("table2_drr", [3.04]),
        },
    ),
    "dark-3": PaperTable(
        "dark_region",
        [_SBU],
        {
            "context-only": ("table3_context_only", [3.57]),
            "simple-delving": ("table3_simple_delving", [3.44]),
            "divergence-only": ("table3_divergence_only", [3.28]),
            "full": ("table3_full", [3.04]),
        },
    ),
    "dark-4": PaperTable(
        "dark_region", [_SBU], {"parallel": ("table4_parallel", [3.68]), "sequential": ("table4_sequential", [3.57])}
    ),
    "dark-5": PaperTable(
        "dark_region",
        [_SBU],
        {
            "DRR": ("table5_drr", [5.82]),
            "intensity-50": ("table5_intensity_50", [5.67]),
            "intensity-100": ("table5_intensity_100", [6.24]),
            "intensity-150": ("table5_intensity_150", [5.92]),
            "single-stream": ("table5_single_stream", [3.57]),
        },
    ),
}


def on_open_data(table: PaperTable) -> PaperTable:
    """The same rows on the open config's data. The paper's figures stay, for its first data set or its hard cases."""
    kept = [index for index, column in enumerate(table.columns) if column is _SBU or column.hard]
    columns = [Column(c.title if c.hard else "BER", "open", "", c.hard) for c in (table.columns[i] for i in kept)]
    rows = {name: (config, [figures[index] for index in kept]) for name, (config, figures) in table.rows.items()}
    return PaperTable(table.family, columns, rows)
