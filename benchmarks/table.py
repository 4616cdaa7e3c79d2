"""One measurement beside its peer's."""

from typing import Any

Row = dict[str, Any]


def row(
    work: str,
    unit: str,
    ours: float,
    peer_name: str | None = None,
    peer: float | None = None,
    target: float | str | None = None,
) -> Row:
    """A ratio above 1 is in our favour. A unit with `/` is a rate; any other is a cost."""
    ratio = None if peer is None else (ours / peer if "/" in unit else peer / ours)
    fields = {"work": work, "unit": unit, "ours": float(ours), "peer_name": peer_name}
    return fields | {
        "peer": peer and float(peer),
        "ratio": ratio and float(ratio),
        "target": target,
    }


def format_row(one: Row) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    text = f"{one['work']:<50} {number(one['ours']):>10} {one['unit']:<15}"
    if one.get("peer"):
        text += f" {one['peer_name']}: {number(one['peer'])} ({number(one['ratio'])}x)"
    target = one.get("target")
    if target:
        text += f"  [target {target if isinstance(target, str) else f'{target:g}x'}]"
    return text.rstrip()
