"""Cases for bar charts and histograms."""

import numpy as np

from plots.expect import bars, chart, line, near, scatter, series, superchart
from plots.sample import DAYS, KIND, NAMES, SIGNED, A, B, C, V, X, where

ONE_GROUP = bars(NAMES, A)
TWO_GROUPS = bars(NAMES, {"a": A, "b": B})
YEARS = ["2020", "2021", "2022", "2023"]
KINDS = KIND[:3]
MEANS = {site: [np.mean(where(V, kind, site)) for kind in KINDS] for site in ("north", "south")}


def grouped(*groups):
    """Returns an expected bar chart in which only each bar's group is compared."""
    return chart("bar", *({"group": group} for group in groups))


def labelled(*labels):
    """Returns an expected bar chart in which only each bar's label is compared."""
    return chart("bar", *({"label": label} for label in labels))


BARS = {
    "captions": (
        "plt.bar(NAMES, A, label='a'); plt.xlabel('Tree'); plt.ylabel('Height (m)')",
        bars(NAMES, {"a": A}, x_label="Tree", x_unit=None, y_label="Height (m)", y_unit="m"),
    ),
    "horizontal": (
        "plt.barh(NAMES, SIGNED); plt.ylabel('Tree'); plt.xlabel('Height (m)')",
        bars(NAMES, SIGNED, x_label="Tree", y_label="Height (m)", y_unit="m"),
    ),
    "equal heights and none": ("plt.bar(NAMES, [3, 3, 0, 3])", bars(NAMES, [3, 3, 0, 3])),
    "years": ("plt.bar(range(2020, 2024), A)", bars(YEARS, A)),
    "years that touch": ("plt.bar(range(2020, 2024), A, width=1)", bars(YEARS, A)),
    "years by their edge": ("plt.bar(range(2020, 2024), A, align='edge')", bars(YEARS, A)),
    "fractions": ("plt.bar(at / 10, A, width=0.08)", bars(["0", "0.1", "0.2", "0.3"], A)),
    "tick labels": ("plt.bar(at, A); plt.xticks(at, NAMES)", ONE_GROUP),
    "dates": ("plt.bar(pd.to_datetime(DAYS), A)", bars(DAYS, A)),
    "outlines": ("plt.bar(NAMES, A, color='none', edgecolor='k')", ONE_GROUP),
    "log scale": ("plt.bar(NAMES, A, log=True)", ONE_GROUP),
    "error bars, labels and levels": (
        "plt.bar_label(plt.bar(NAMES, A, yerr=B, capsize=2)); plt.axhline(2)\n"
        "plt.errorbar(NAMES, A, 1, fmt='o'); plt.plot([-1, 4], [3, 3], '--')",
        ONE_GROUP,
    ),
    "stacked": (
        "plt.bar(NAMES, A); plt.bar(NAMES, B, bottom=A); plt.bar(NAMES, C, bottom=np.add(A, B))\n"
        "plt.legend(['a', 'b', 'c'])",
        bars(NAMES, {"a": A, "b": B, "c": C}),
    ),
    "stacked without noise": (
        "plt.bar('oak', 0.7); plt.bar('oak', 0.1, bottom=0.7)",
        chart("bar", {"value": 0.7}, {"value": 0.1, "group": "Group 1"}),
    ),
    "grouped": (
        "plt.bar(at - 0.2, A, 0.35, label='a'); plt.bar(at + 0.2, B, 0.35, label='b')\n"
        "plt.xticks(at, NAMES)",
        TWO_GROUPS,
    ),
    "grouped with ticks under the first": (
        "for i, v in enumerate([A, B, C]): plt.bar(at + 0.3 * i, v, 0.3, label='abc'[i])\n"
        "plt.xticks(at, NAMES)",
        bars(NAMES, {"a": A, "b": B, "c": C}),
    ),
    "grouped at years": (
        "plt.bar(at + 2020, A, 0.4, label='a'); plt.bar(at + 2020.4, B, 0.4, label='b')",
        bars(YEARS, {"a": A, "b": B}),
    ),
    "grouped across twins": (
        "plt.bar(at + 2019.8, A, 0.4); plt.twinx().bar(at + 2020.2, B, 0.4)",
        superchart(bars(YEARS, A), bars(YEARS, B)),
    ),
    "grouped with a shorter set": (
        "plt.bar(at + 2019.8, A, 0.4); plt.bar(at[:3] + 2020.2, B[:3], 0.4)",
        labelled(*YEARS, *YEARS[:3]),
    ),
    "grouped with a bar missing at each end": (
        "plt.bar(at[1:] + 2019.8, A[1:], 0.4); plt.bar(at[:3] + 2020.2, B[:3], 0.4)",
        labelled(*YEARS[1:], *YEARS[:3]),
    ),
    "grouped with a shorter set between ticks": (
        "plt.bar(at, A, 0.25); plt.bar(at + 0.25, B, 0.25); plt.bar(at[:3] + 0.5, C[:3], 0.25)\n"
        "plt.xticks(at, NAMES)",
        labelled(*NAMES, *NAMES, *NAMES[:3]),
    ),
    "sets that take turns and touch": (
        "plt.bar([1, 3, 5], A[:3], 1); plt.bar([2, 4], B[:2], 1)",
        labelled(*"13524"),
    ),
    "tens that touch": ("plt.bar([10, 20, 30, 40], A, 10)", labelled("10", "20", "30", "40")),
    "weeks that touch": (
        "plt.bar(dated('W').index, A, 7)",
        labelled(*(f"2031-01-{day:02}" for day in (5, 12, 19, 26))),
    ),
    "hours that touch": (
        "plt.bar(dated('h').index, A, 1 / 24)",
        labelled(*(f"2031-01-01T0{hour}:00:00" for hour in range(4))),
    ),
    "grouped from the middle with a shorter set": (
        "for x in (at, at + 0.3, at[:3] - 0.3): plt.bar(x + 2020, A[: len(x)], 0.3)",
        labelled(*YEARS, *YEARS, *YEARS[:3]),
    ),
    "a bar midway between two others": (
        "plt.bar(X, A, 0.4); plt.bar(2.5, 1, 0.4)",
        labelled(*"1234", "2.5"),
    ),
    "sets that take turns": (
        "plt.bar([1, 3], A[:2]); plt.bar([2, 4], A[2:])",
        chart("bar", *({"label": n, "value": v} for n, v in zip("1324", A, strict=True))),
    ),
    "a legend key for each bar": (
        "plt.legend(plt.bar(at, A, color=list('rgbk')), NAMES)",
        chart("bar", *({"group": name} for name in NAMES)),
    ),
    "a legend for some colours": (
        "plt.bar(NAMES, A, color=list('rbgr'))\n"
        "plt.legend(handles=[Patch(color='r', label='High'), Patch(color='b', label='Low')])",
        grouped("High", "Low", "Group 0", "High"),
    ),
    "a legend for one colour of a labelled set": (
        "plt.bar(NAMES, A, color=list('rbbr'), label='a')\n"
        "plt.legend([Patch(color='r')], ['High'])",
        grouped("High", "a", "a", "High"),
    ),
    "a legend for a set of many colours": (
        "plt.bar(NAMES, A, color=list('rbgr')); plt.legend(['a'])",
        bars(NAMES, {"a": A}),
    ),
    "one label for each colour": (
        "plt.bar(NAMES, A, color=list('rbrg'), label=['r', 'b', '_r', 'g']); plt.legend()",
        grouped(*"rbrg"),
    ),
    "under a line": (
        "plt.bar(NAMES, A); plt.plot(NAMES, B, label='b')",
        superchart(ONE_GROUP, line(series("b", NAMES, B))),
    ),
    "under markers with error bars": (
        "plt.bar(NAMES, A); plt.errorbar(NAMES, B, 1, fmt='o', label='b')",
        superchart(ONE_GROUP, scatter(series("b", NAMES, B))),
    ),
    "days that touch under a longer line": (
        "days = pd.date_range('2031-01-01', periods=4)\n"
        "plt.bar(days[:3], A[:3], 1); plt.plot(days, B)",
        superchart(bars([f"2031-01-0{day}" for day in X[:3]], A[:3]), line({"label": "Line 0"})),
    ),
    "pandas under a line": (
        "wide.b.plot(ax=wide.a.plot.bar())",
        superchart(bars(NAMES, {"a": A}), line(series("b", NAMES, B))),
    ),
    "pandas grouped": ("wide.plot.bar()", TWO_GROUPS),
    "pandas stacked across": ("wide.plot.barh(stacked=True)", TWO_GROUPS),
    "pandas stacked with signs": (
        "wide.assign(b=SIGNED).plot.bar(stacked=True).legend(['p', 'q'])",
        bars(NAMES, {"p": A, "q": SIGNED}),
    ),
    "pandas with thinned ticks": ("wide.plot.bar().set_xticks([0, 2])", TWO_GROUPS),
    "pandas years": ("wide.set_axis(at + 2020).plot.bar(width=1)", bars(YEARS, {"a": A, "b": B})),
    "pandas months": (
        "ax = dated('MS').plot.bar()\n"
        "ax.set_xticks([b.get_center()[0] for b in ax.patches], NAMES)",
        ONE_GROUP,
    ),
    "seaborn hue": (
        "sns.barplot(long, x='kind', y='v', hue='site', capsize=0.2, n_boot=9)",
        bars(KINDS, MEANS, x_label="kind"),
    ),
    "seaborn across": (
        "sns.barplot(long, y='kind', x='v', hue='site', n_boot=9)",
        bars(KINDS, MEANS, x_label="kind", y_label="v"),
    ),
    "seaborn hue with one missing": (
        "sns.barplot(x=['p', 'q', 'q'], y=A[:3], hue=['a', 'a', 'b'])",
        chart(
            "bar",
            *(
                {"label": label, "group": group, "value": near(value)}
                for label, group, value in zip("pqq", "aab", A, strict=False)
            ),
        ),
    ),
    "seaborn counts": ("sns.countplot(long, x='kind')", bars(KINDS, [8, 8, 8])),
}

EDGES = [0, 2.5, 5, 10]
BINS = ["0 to 2.5", "2.5 to 5", "5 to 10"]
HALVES = ["0 to 5", "5 to 10"]


def counts(values, edges=EDGES):
    return np.histogram(values, edges)[0]


HISTOGRAMS = {
    "uneven bins": (f"plt.hist(V, {EDGES}, label='v')", bars(BINS, {"v": counts(V)})),
    "across": (f"plt.hist(V, {EDGES}, orientation='horizontal')", bars(BINS, counts(V))),
    "bins that are not round": (
        "plt.hist([0, 1, 1, 10], 3, rwidth=0.9)",
        bars(["0 to 3.333", "3.333 to 6.667", "6.667 to 10"], [3, 0, 1]),
    ),
    "aligned left": ("plt.hist(X, range(0, 8, 2), align='left')", bars("024", [1, 2, 1])),
    "drawn with bar()": ("plt.bar([0, 5], A[:2], 5, align='edge')", bars(HALVES, A[:2])),
    "side by side": (
        "plt.hist([A, V], [0, 5, 10], label=['a', 'v'])",
        bars(HALVES, {"a": counts(A, [0, 5, 10]), "v": counts(V, [0, 5, 10])}),
    ),
    "stacked": (
        f"plt.hist([A, V], {EDGES}, stacked=True, label=['a', 'v']); plt.legend()",
        bars(BINS, {"a": counts(A), "v": counts(V)}),
    ),
    "strings": ("plt.hist(KIND)", bars(KINDS, [8, 8, 8])),
    "pandas": (f"long.v.plot.hist(bins={EDGES})", bars(BINS, {"v": counts(V)})),
    "seaborn with density curves": (
        f"sns.histplot(long, x='v', hue='site', bins={EDGES}, kde=True)",
        bars(BINS, {site: counts(where(V, site=site)) for site in ("south", "north")}),
    ),
    "under a labelled curve": (
        f"plt.hist(V, {EDGES}); plt.plot(X, A, label='fit')",
        superchart(bars(BINS, counts(V)), line(series("fit", X, A))),
    ),
    "under an unlabelled curve and a filled one": (
        f"plt.hist(V, {EDGES}); plt.plot(X, A); sns.kdeplot(V, fill=True)",
        bars(BINS, counts(V)),
    ),
    "seaborn discrete": (
        "sns.histplot([1, 2, 2, 3], discrete=True, kde=True)",
        bars(["1", "2", "3"], [1, 2, 1]),
    ),
}
