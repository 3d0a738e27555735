"""Prints the parameter reference: ``python -m gpuboost.params > docs/parameters.md``."""

from collections.abc import Iterable, Mapping, Sequence

from gpuboost.params.spellings import NO_MEANING, NOT_BUILT, TUTORIAL_SPELLINGS
from gpuboost.params.table import SPECS


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _by_reason(reasons: Mapping[str, str]) -> list[tuple[str, str]]:
    return [
        (_code(name for name in reasons if reasons[name] == reason), reason[0].upper() + reason[1:])
        for reason in dict.fromkeys(reasons.values())
    ]


def reference() -> str:
    parameters = [
        (
            _code([name, *spec.aliases]),
            "unset" if spec.default in (None, ()) else f"`{spec.default}`",
            spec.kind.allowed,
            spec.help,
        )
        for name, spec in SPECS.items()
    ]
    spellings = [
        (f'`{old.name}="{old.value}"`' if old.value else f"`{old.name}`", old.means)
        for old in TUTORIAL_SPELLINGS
    ]
    unsaved = _code(name for name, spec in SPECS.items() if not spec.shapes_model)
    features = {name: feature for name, (feature, _) in NOT_BUILT.items()}
    sections = [
        "# Parameters",
        "<!-- Written by `python -m gpuboost.params`; edit gpuboost/params/ instead. -->",
        "`train`, `cv`, `Booster` and the estimators take these under any of their names, as "
        "values or as text. `None` leaves a parameter unset. An unknown name, a value out of "
        "range, and two names that disagree about one parameter are errors.",
        _table(["Names", "Default", "Values", "Meaning"], parameters),
        f"A model file keeps the parameters that shaped it: all but {unsaved}.",
        "## Spellings from older tutorials",
        _table(["Spelling", "Means"], spellings),
        "## XGBoost parameters with no effect",
        "These give a warning.",
        _table(["Names", "Why"], _by_reason(NO_MEANING)),
        "## XGBoost parameters of features that are not built",
        "Any value but XGBoost's default is an error.",
        _table(["Names", "Feature"], _by_reason(features)),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
