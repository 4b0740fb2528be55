"""Cases for line charts, date axes and scatter plots."""

from plots.expect import line, near, scatter, series
from plots.sample import DAYS, KIND, NAMES, A, B, U, V, X, where

ONE_SERIES = series("Line 0", X, A)
TWO_SERIES = [series("a", X, A), series("b", X, B)]
SITES = ["north", "south"]
KINDS = KIND[:3]
STEPS = list(range(12))
MIDNIGHTS = [f"{day}T00:00:00" for day in DAYS]


def dates(*timestamps):
    """Returns the expected line of the values A over these dates or timestamps."""
    timestamps = [
        timestamp if "T" in timestamp else f"{timestamp}T00:00:00" for timestamp in timestamps
    ]
    return line(series("Line 0", timestamps, A), x_scale="datetime")


def means(site):
    return [near(sum(where(V, kind, site)) / 4) for kind in KINDS]


LINES = {
    "captions and ticks": (
        "plt.plot(X, A); plt.title('T'); plt.xlabel('Time (s)'); plt.ylabel('f(x) [m/s]')\n"
        "plt.xticks([1, 4], ['low', 'high']); plt.ylim(0, 10); plt.yticks([0, 5, 10])",
        line(ONE_SERIES, title="T", x_label="Time (s)", x_unit="s", y_unit="m/s", x_scale="linear")
        | {"x_ticks": [1, 4], "x_tick_labels": ["low", "high"], "y_tick_labels": ["0", "5", "10"]},
    ),
    "no captions": (
        "plt.plot(X, A); plt.plot(X, B, 'o-')",
        line(ONE_SERIES, series("Line 1", X, B), title=None, x_label=None, y_unit=None),
    ),
    "gaps": (
        "plt.plot(X, [1, np.nan, 3, 4], label='a')",
        line(series("a", X, [1, None, 3, 4])),
    ),
    "legend given afterwards": ("plt.plot(X, A, X, B); plt.legend(['a', 'b'])", line(*TWO_SERIES)),
    "legend of lines that look alike": (
        "plt.plot(X, A, 'k', X, B, 'k'); plt.legend(['a', 'b'])",
        line(*TWO_SERIES),
    ),
    "legend in another order": (
        "p, q = plt.plot(X, A, X, B); plt.legend([q, p], ['b', 'a'])",
        line(*TWO_SERIES),
    ),
    "legend that renames": (
        "wide.set_axis(X).plot().legend(['b', 'c'])",
        line(series("b", X, A), series("c", X, B)),
    ),
    "legend of a lookalike": (
        "plt.plot(X, A, 'k'); plt.plot(X, B, 'k', label='b'); plt.legend()",
        line(ONE_SERIES, TWO_SERIES[1]),
    ),
    "bands and reference lines": (
        "plt.plot(X, A); plt.fill_between(X, A, B, label='band'); plt.axhline(3, label='mean')\n"
        "plt.axvline(2); plt.axvspan(1, 2); plt.axhspan(1, 2); plt.hlines(2, 1, 4)\n"
        "plt.axline((0, 0), slope=1); plt.annotate('x', (1, 1), (2, 2), arrowprops={})\n"
        "plt.legend()",
        line(ONE_SERIES),
    ),
    "error bars": (
        "plt.errorbar(X, A, B, 0.1, capsize=3, label='a'); plt.errorbar(X, B, 1, label='b')\n"
        "plt.legend()",
        line(*TWO_SERIES),
    ),
    "error bars named afterwards": (
        "plt.errorbar(X, A, 1); plt.errorbar(X, B, 1); plt.legend(['a', 'b'])",
        line(*TWO_SERIES),
    ),
    "a point picked out": (
        "plt.plot(X, A); plt.scatter(X[1], A[1], label='peak')",
        line(ONE_SERIES, series("peak", X[1:2], A[1:2])),
    ),
    "hidden line": ("plt.plot(X, A); plt.plot(X, B, visible=False)", line(ONE_SERIES)),
    "transparent lines and markers": (
        "plt.plot(X, B, 'o-', alpha=0); plt.plot(X, B, color='none'); plt.scatter(X, B, alpha=0)\n"
        "plt.plot(X, A)",
        line(ONE_SERIES),
    ),
    "a level band and shading": (
        "plt.plot(X, A); plt.fill_between(X, 0, 4, label='range'); x = np.linspace(2, 4)\n"
        "plt.fill_between(x, np.interp(x, X, A), label='tail')",
        line(ONE_SERIES),
    ),
    "steps": ("plt.step(X, A); plt.fill_between(X, A, step='pre')", line(ONE_SERIES)),
    "log scales": (
        "plt.loglog(X, A); plt.ylim(1, 100)",
        line(
            ONE_SERIES,
            x_scale="log",
            y_ticks=[1, 10, 100],
            y_tick_labels=["10^{0}", "10^{1}", "10^{2}"],
        ),
    ),
    "categories": (
        "plt.plot(NAMES, A)",
        line(series("Line 0", NAMES, A), x_scale="categorical", x_ticks=[0, 1, 2, 3]),
    ),
    "pandas index of strings": (
        "wide.plot()",
        line(series("a", NAMES, A), series("b", NAMES, B), x_scale="categorical"),
    ),
    "pandas area": ("wide.set_axis(X).a.plot.area()", line(TWO_SERIES[0])),
    "seaborn hue": (
        "sns.lineplot(long, x='step', y='v', hue='site')",
        line(*(series(site, STEPS, where(V, site=site)) for site in SITES), x_label="step"),
    ),
    "seaborn hue and style": (
        "sns.lineplot(long.assign(k=long.step // 6), x='step', y='v', hue='site', style='k')",
        line(
            series("north, 0", STEPS[:6], V[:6]),
            series("north, 1", STEPS[6:], V[6:12]),
            series("south, 0", STEPS[:6], V[12:18]),
            series("south, 1", STEPS[6:], V[18:]),
        ),
    ),
    "seaborn means with a band": (
        "sns.lineplot(long, x='kind', y='v', hue='site', n_boot=9)",
        line(*(series(site, KINDS, means(site)) for site in SITES)),
    ),
    "seaborn point plot": (
        "sns.pointplot(long, x='kind', y='v', hue='site', dodge=True, capsize=0.1, n_boot=9)",
        line(*(series(site, KINDS, means(site)) for site in SITES)),
    ),
}

DATES = {
    "dates": (
        f"plt.plot([dt.date.fromisoformat(day) for day in DAYS], A)\n"
        f"plt.xticks([np.datetime64('{DAYS[1]}')])",
        dates(*DAYS) | {"x_ticks": MIDNIGHTS[1:2]},
    ),
    "fractions of a second": (
        "plt.plot(dated('250ms'))",
        dates(*(f"2031-01-01T00:00:00.{part:06}" for part in range(0, 10**6, 250_000))),
    ),
    "time zone across a change of clocks": (
        "plt.plot(pd.to_datetime(DAYS).tz_localize('America/New_York'), A)",
        dates(*map(str.__add__, MIDNIGHTS, ["-05:00", "-05:00", "-04:00", "-04:00"])),
    ),
    "pandas irregular": ("pd.Series(A, pd.to_datetime(DAYS)).plot()", dates(*DAYS)),
    "pandas days": ("dated('D').plot()", dates(*(f"2031-01-0{day}" for day in X))),
    "pandas business days": (
        "dated('B').plot()",
        dates("2031-01-01", "2031-01-02", "2031-01-03", "2031-01-06"),
    ),
    "pandas weeks": ("dated('W').plot()", dates(*(f"2031-01-{d:02}" for d in (5, 12, 19, 26)))),
    "pandas months": ("dated('MS').plot()", dates(*(f"2031-0{month}-01" for month in X))),
    "pandas quarter hours": (
        "dated('15min').plot()",
        dates(*(f"2031-01-01T00:{minute:02}:00" for minute in (0, 15, 30, 45))),
    ),
    "pandas periods": (
        "pd.Series(A, pd.period_range('2031Q1', periods=4, freq='Q')).plot()",
        dates(*(f"2031-{month:02}-01" for month in (1, 4, 7, 10))),
    ),
    "pandas years": ("dated('YS').plot()", dates(*(f"203{year}-01-01" for year in X))),
}

BY_SITE = [series(site, where(U, site=site), where(V, site=site)) for site in SITES]

SCATTERS = {
    "two sets": (
        "plt.scatter(X, A); plt.scatter(X, B); plt.legend(['a', 'b'])",
        scatter(*TWO_SERIES),
    ),
    "markers only": ("plt.plot(X, A, 'o')", scatter(ONE_SERIES)),
    "markers with error bars": (
        "plt.errorbar(X, A, 1, fmt='o', label='a')",
        scatter(TWO_SERIES[0]),
    ),
    "stems": ("plt.stem(X, A)", scatter(ONE_SERIES)),
    "colour bar": ("plt.scatter(X, A, c=B, s=B); plt.colorbar()", scatter(ONE_SERIES)),
    "pandas colour bar": (
        "long.plot.scatter('u', 'v', c='step')",
        scatter(series("Line 0", U, V), x_label="u"),
    ),
    "legend of colours": (
        "s = plt.scatter(U, V, c=[0] * 12 + [1] * 12)\n"
        "plt.legend(s.legend_elements()[0], ['north', 'south'])",
        scatter(*BY_SITE),
    ),
    "a legend for one colour": (
        "plt.scatter(X, A, c=list('rbbg')); plt.legend(handles=[Patch(color='r', label='odd')])",
        scatter(series("odd", X[:1], A[:1]), series("Line 1", X[1:], A[1:])),
    ),
    "a legend for a set of many colours": (
        "plt.scatter(X, A, c=list('rbbg')); plt.legend(['a'])",
        scatter(TWO_SERIES[0]),
    ),
    "fitted line": (
        "plt.scatter(X, A, label='a'); plt.plot([1, 4], [2, 5], label='fit'); plt.legend()",
        scatter(TWO_SERIES[0], series("fit", [1, 4], [2, 5])),
    ),
    "seaborn regression": (
        "sns.regplot(long, x='u', y='v', n_boot=9)",
        scatter(series("Line 0", U, V), {"label": "Line 1"}),
    ),
    "seaborn hue": ("sns.scatterplot(long, x='u', y='v', hue='site')", scatter(*BY_SITE)),
    "seaborn hue and size": (
        "sns.scatterplot(long, x='u', y='v', hue='site', size='step')",
        scatter(*BY_SITE),
    ),
    "seaborn style": ("sns.scatterplot(long, x='u', y='v', style='site')", scatter(*BY_SITE)),
    "seaborn continuous hue": (
        "sns.scatterplot(long, x='u', y='v', hue='step')",
        scatter(series("Line 0", U, V)),
    ),
    "seaborn strips": (
        "sns.stripplot(long, x='kind', y='v', hue='site')",
        scatter(
            *(
                series(
                    site,
                    [kind for kind in KINDS for _ in range(4)],
                    [value for kind in KINDS for value in where(V, kind, site)],
                )
                for site in SITES
            )
        ),
    ),
}
