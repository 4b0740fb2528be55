"""Cases for whole figures: their layout, and plots that E2B's chart format cannot express."""

from plots.expect import UNKNOWN, bars, line, scatter, series, superchart
from plots.sample import NAMES, A, B, U, V, X, where

ONE_SERIES = series("Line 0", X, A)
DAYS = [f"2031-01-0{day}T00:00:00" for day in X]

LAYOUTS = {
    "title at the left": (
        "plt.plot(X, A); plt.title('T', loc='left')",
        line(ONE_SERIES, title="T"),
    ),
    "title of the figure": ("plt.plot(X, A); plt.suptitle('T')", line(ONE_SERIES, title="T")),
    "subplots, empty and hidden": (
        "f, (p, q, r, s, t) = plt.subplots(5); f.suptitle('T'); p.plot(X, A); p.set_title('P')\n"
        "q.bar(NAMES, A); r.axis('off'); s.plot(X, B); s.set_visible(False)",
        superchart(line(ONE_SERIES, title="P"), bars(NAMES, A, title=None), title="T"),
    ),
    "a shared axis": (
        "f, (p, q) = plt.subplots(2, sharex=True); p.plot(NAMES, A); q.imshow([[1]])\n"
        "q.set_xlim(0, 3)",
        superchart(line(series("Line 0", NAMES, A), x_tick_labels=NAMES), UNKNOWN),
    ),
    "twin axes": (
        "plt.bar(NAMES, A); plt.xlabel('Tree'); plt.ylabel('a'); plt.twinx().plot(NAMES, B)",
        superchart(
            bars(NAMES, A, y_label="a"),
            line(series("Line 0", NAMES, B), x_label="Tree", y_label=None),
        ),
    ),
    "twins with one legend": (
        "plt.legend(plt.plot(X, A, 'r') + plt.twinx().plot(X, B, 'b'), ['a', 'b'])",
        superchart(line(series("a", X, A)), line(series("b", X, B))),
    ),
    "a legend for only one twin": (
        "plt.plot(X, A); plt.legend(['a']); plt.twinx().plot(X, B)",
        superchart(line(series("a", X, A)), line(series("Line 0", X, B))),
    ),
    "pandas secondary axis": (
        "dated('D').to_frame('a').assign(b=B).plot(secondary_y='b')",
        superchart(line(series("a", DAYS, A)), line(series("b (right)", DAYS, B))),
    ),
    "an inset": (
        "plt.plot(X, A); plt.gca().inset_axes([0.5, 0.5, 0.4, 0.4]).bar(X, A)",
        superchart(line(ONE_SERIES), bars("1234", A)),
    ),
    "seaborn facets": (
        "sns.relplot(long, x='u', y='v', hue='site', col='site', height=2)",
        superchart(
            *(
                scatter(series(site, where(U, site=site), where(V, site=site)))
                for site in ("north", "south")
            )
        ),
    ),
    "nothing drawn": ("plt.subplots(); plt.title('T'); plt.plot([], [])", None),
    "only shapes": (
        "plt.gca().add_patch(plt.Circle((0, 0), 1)); plt.title('T')\n"
        "plt.gca().add_patch(plt.Rectangle((0, 0), 1, 2))",
        UNKNOWN | {"title": "T"},
    ),
}

_UNKNOWN = {
    "image under a line": "plt.imshow([A, B]); plt.colorbar(); plt.plot(X, A)",
    "heat map": "sns.heatmap(wide)",
    "hexagons": "plt.hexbin(U, V, gridsize=3)",
    "contours under points": "plt.contour([A, B, C]); plt.scatter(X, A)",
    "arrows": "plt.quiver(X, A, B, C); plt.plot(X, A)",
    "polar": "plt.polar(X, A)",
    "three dimensions": "plt.subplot(projection='3d').plot(X, A, B)",
    "violins": "plt.violinplot([U, V]); plt.scatter([1, 2], [5, 5])",
    "seaborn violins": "sns.violinplot(long, x='kind', y='v')",
    "seaborn split violins": "sns.violinplot(long, y='kind', x='v', hue='site', split=True)",
    "seaborn letter values": "sns.boxenplot(long, x='kind', y='u')",
    "stacked areas": "plt.stackplot(X, A, B)",
    "stacked areas under their total": "plt.stackplot(X, A, B); plt.plot(X, np.add(A, B))",
    "a filled density beside a line": "sns.kdeplot(U, fill=True); sns.kdeplot(V, label='v')",
    "a labelled area beside a line": "plt.fill_between(X, A, label='a'); plt.plot(X, np.add(A, B))",
    "pandas stacked areas": "wide.plot.area()",
    "histogram as an outline": "plt.hist(V, histtype='step'); plt.plot(X, A)",
    "seaborn histogram as an outline": "sns.histplot(V, element='step', kde=True)",
    "bins of several strings": "plt.hist(NAMES, 2)",
    "broken bars": "plt.broken_barh([(1, 2), (5, 1)], (1, 1)); plt.scatter(X, A)",
    "floating bars": "plt.barh(NAMES, A, left=B)",
    "bars on clear bars": "plt.bar(NAMES, B, color='none'); plt.bar(NAMES, A, bottom=B)",
    "bars on white bars": "plt.bar(NAMES, B, color='w'); plt.bar(NAMES, A, bottom=B)",
    "bars whose values are strings": "plt.bar(NAMES, ['3', '5', '2', '9'])",
    "a curve between categories": "plt.plot(NAMES, A); plt.plot([0, 0.3, 1.4], B[:3])",
    "only a reference line": "plt.axhline(1)",
}
UNKNOWNS = {name: (cell, UNKNOWN) for name, cell in _UNKNOWN.items()}
