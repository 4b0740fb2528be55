"""Cases for box plots and pie charts."""

import pytest

from plots.expect import boxes, chart, pie
from plots.sample import KIND, NAMES, A, U, V, where

NUMBERED = {"1": U, "2": V}
NAMED = {"u": U, "v": V}
BY_KIND = {kind: where(U, kind) for kind in KIND[:3]}
BY_BOTH = {
    f"{kind}, {site}": where(U, kind, site) for site in ("north", "south") for kind in KIND[:3]
}

BOXES = {
    "plain": ("plt.boxplot([U, V])", boxes(NUMBERED)),
    "patches": ("plt.boxplot([U, V], tick_labels=['u', 'v'], patch_artist=True)", boxes(NAMED)),
    "across": (
        "plt.boxplot([U, V], orientation='horizontal'); plt.ylabel('Set'); plt.xlabel('Mass (g)')",
        boxes(NUMBERED, x_label="Set", y_unit="g"),
    ),
    "notched with means": ("plt.boxplot([U, V], notch=True, showmeans=True)", boxes(NUMBERED)),
    "mean lines and no caps": (
        "plt.boxplot([U, V], showmeans=True, meanline=True, showcaps=False, showbox=False)",
        boxes(NUMBERED),
    ),
    "labelled whiskers": ("plt.boxplot([U, V], whiskerprops={'label': 'w'})", boxes(NUMBERED)),
    "means and no outliers": (
        "plt.boxplot([U, V], showmeans=True, showfliers=False)",
        boxes(NUMBERED, outliers=False),
    ),
    "constant and empty samples": (
        "plt.boxplot([[2, 2, 2], [], V], orientation='horizontal')",
        boxes({"1": [2, 2, 2], "3": V}),
    ),
    "quartiles without noise": (
        "plt.boxplot([0.1, 0.2, 0.4, 0.7])",
        chart("box_and_whisker", {"first_quartile": 0.175, "median": 0.3, "third_quartile": 0.475}),
    ),
    "pandas": ("long[['u', 'v']].plot.box()", boxes(NAMED)),
    "pandas by": (
        "long.boxplot('u', by='kind')",
        boxes(dict(sorted(BY_KIND.items())), title="u", x_label="kind"),
    ),
    "seaborn under strips": (
        "sns.boxplot(long, x='kind', y='u'); sns.stripplot(long, x='kind', y='u')",
        boxes(BY_KIND, x_label="kind", y_label="u"),
    ),
    "seaborn alone": ("sns.boxplot(x=U)", boxes({None: U})),
    "seaborn hue": ("sns.boxplot(long, x='kind', y='u', hue='site')", boxes(BY_BOTH)),
    "seaborn hue unfilled across": (
        "sns.boxplot(long, y='kind', x='u', hue='site', fill=False, gap=0.2)",
        boxes(BY_BOTH, x_label="kind"),
    ),
}

ANGLES = [pytest.approx(360 * value / sum(A), abs=2e-4) for value in A]
MONTHS = [f"month {number}" for number in range(12)]

PIES = {
    "exact angles": (
        "plt.pie([90, 7, 3], labels=NAMES[:3], startangle=140, counterclock=False)",
        pie(NAMES[:3], [324, 25.2, 10.8]),
    ),
    "exploded with a shadow": (
        "plt.pie(A, [0.1, 0, 0, 0], labels=NAMES, autopct='%d', shadow=True, radius=1.2)",
        pie(NAMES, ANGLES, 1.2),
    ),
    "donut": ("plt.pie(A, labels=NAMES, wedgeprops={'width': 0.3})", pie(NAMES, ANGLES)),
    "labelled afterwards": (
        "if hasattr(plt, 'pie_label'): plt.pie_label(plt.pie(A, autopct='%d%%'), NAMES)\n"
        "else: plt.pie(A, labels=NAMES)  # before matplotlib 3.11",
        pie(NAMES, ANGLES),
    ),
    "donut by a circle": (
        "plt.pie(A); plt.gca().add_artist(plt.Circle((0, 0), 0.7, color='w'))",
        pie([None] * 4, ANGLES),
    ),
    "legend with colours that repeat": (
        f"plt.pie([1] * 12); plt.legend({MONTHS})",
        pie(MONTHS, [30] * 12),
    ),
    "pandas": ("wide.plot.pie(y='a')", pie(NAMES, ANGLES)),
}
