"""Formats the inventory of devices as a table, in text and in HTML."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from dataclasses import dataclass
from html import escape

from ..hardware import Cpu, Device, Inventory
from ..support.units import counted, format_bytes

MOST_ROWS = 16
TENSORFLOW_NOTE = (
    "Coming from TensorFlow: it lists one processor as both CPU and XLA_CPU, and one card as both "
    "GPU and XLA_GPU, the XLA_ entry being the same hardware with everything compiled by XLA. JAX "
    "always compiles with XLA, so each device appears once: cpu:0 stands for CPU:0 and XLA_CPU:0, "
    "and cuda:0 for GPU:0 and XLA_GPU:0."
)

_COLUMNS = ("Device", "Platform", "Kind", "Process", "Memory", "Memory spaces", "Locality")
# The widget needs these styles. Where a notebook strips them, its own table styles apply.
_STYLE = """<style>
.hloviz-devices.hloviz-devices {
  overflow-x: auto; font: 13px/1.5 system-ui, sans-serif; color: var(--jp-content-font-color1);
  & table { margin: 0 0 8px; border-collapse: collapse; font-size: inherit; table-layout: auto; }
  & :is(tr, th, td) { background: none; text-align: left; }
  & :is(th, td) { padding: 5px 18px 5px 0; border-bottom: 1px solid #8884; }
  & :is(p, details) { margin: 3px 0; max-width: 70em; }
  & :is(th, small, details) { opacity: 0.75; font-size: 12px; }
  & summary { cursor: pointer; }
}
</style>"""


@dataclass(frozen=True)
class _Row:
    """One row of the table: a device, or all the devices of one kind."""

    cells: dict[str, str]
    fullest: Device
    """The row's device with the most memory in use."""


def inventory_text(inventory: Inventory) -> str:
    rows = _rows(inventory.devices)
    columns = _columns(rows)
    table = [columns, *([row.cells[column] for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table] if rows else []
    notes = [f"{label}: {text}" for label, text in _problems(inventory) + _facts(inventory)]
    paragraphs = ["\n".join(lines), "\n".join(notes), textwrap.fill(TENSORFLOW_NOTE, 100)]
    return "\n\n".join(filter(None, paragraphs))


def inventory_html(inventory: Inventory) -> str:
    rows = _rows(inventory.devices)
    columns = _columns(rows)

    def cell(row: _Row, column: str) -> str:
        bar = _memory_bar(row.fullest) if column == "Memory" else ""
        return f"<td>{escape(row.cells[column])}{bar}</td>"

    head = "".join(f"<th>{column}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(cell(row, column) for column in columns)}</tr>" for row in rows)
    parts = [f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"] if rows else []
    warning = '<p role="alert" style="border-left: 3px solid #e0560f; padding-left: 8px">'
    parts += [f"{warning}<b>{escape(a)}:</b> {escape(b)}</p>" for a, b in _problems(inventory)]
    parts += [
        f"<p><small><b>{escape(a)}:</b> {escape(b)}</small></p>" for a, b in _facts(inventory)
    ]
    return f'{_STYLE}<div class="hloviz-devices">{"".join(parts)}</div>'


def tensorflow_note_html() -> str:
    """``TENSORFLOW_NOTE`` as a collapsed section, with its first words as the title."""
    title, _, text = TENSORFLOW_NOTE.partition(": it")
    return (
        f'<div class="hloviz-devices"><details><summary>{title}?</summary>It{text}</details></div>'
    )


def _columns(rows: list[_Row]) -> list[str]:
    return [column for column in _COLUMNS if any(row.cells[column] for row in rows)]


def _rows(devices: list[Device]) -> list[_Row]:
    """Returns a row for each device. With over ``MOST_ROWS``, devices of one kind share a row."""
    groups: dict[object, list[Device]] = defaultdict(list)
    for device in devices:
        shared = device.platform, device.kind, device.is_local
        groups[shared if len(devices) > MOST_ROWS else (device.platform, device.id)].append(device)
    return [_row(group) for group in groups.values()]


def _row(devices: list[Device]) -> _Row:
    first, last = devices[0], devices[-1]
    fullest = max(devices, key=lambda device: device.memory_in_use or 0)
    default = next((device for device in devices if device.is_default), None)
    name = f"{first.name} (default)" if first.is_default else first.name
    memory = _memory(fullest)
    if len(devices) > 1:
        name = f"{first.name} … {last.name}, {len(devices):,} devices"
        name += f" (default {default.name})" if default else ""
        memory += f" on the fullest, {fullest.name}" if fullest.memory_in_use else ""
    processes = sorted({device.process for device in devices})
    locality = (
        f"{key} {_span(value, last.locality.get(key))}" for key, value in first.locality.items()
    )
    cells = (
        name,
        first.platform,
        (first.cpu.model if first.cpu else None) or first.kind,
        _span(processes[0], processes[-1]) + ("" if first.is_local else " (remote)"),
        memory,
        ", ".join(first.memory_spaces),
        ", ".join(locality),
    )
    return _Row(dict(zip(_COLUMNS, cells, strict=True)), fullest)


def _span(first: object, last: object) -> str:
    return str(first) if first == last else f"{first} … {last}"


def _memory(device: Device) -> str:
    if device.memory_in_use is None:
        return "unknown"
    limit = "" if device.memory_limit is None else f" of {format_bytes(device.memory_limit)}"
    peak = "unknown" if device.memory_peak is None else format_bytes(device.memory_peak)
    return f"{format_bytes(device.memory_in_use)}{limit}, peak {peak}"


def _memory_bar(device: Device) -> str:
    if not device.memory_limit or device.memory_in_use is None:
        return ""
    used, peak = (
        min(100, 100 * (n or 0) / device.memory_limit)
        for n in (device.memory_in_use, device.memory_peak)
    )
    fill = f"#2a7ae2 {used:.1f}%, #2a7ae266 0 {peak:.1f}%, #8883 0"
    return (
        f'<div role="meter" aria-label="Memory in use" aria-valuenow="{used:.0f}" '
        f'style="height: 5px; background: linear-gradient(90deg, {fill})"></div>'
    )


def _problems(inventory: Inventory) -> list[tuple[str, str]]:
    return [
        (f"{p.backend} did not start", f"{p.reason.rstrip('. ')}. {p.remedy}")
        for p in inventory.problems
    ]


def _facts(inventory: Inventory) -> list[tuple[str, str]]:
    cpus = {device.cpu for device in inventory.devices if device.cpu}
    return [
        *(("CPU", _describe_cpu(cpu)) for cpu in cpus),
        (
            "Versions",
            ", ".join(f"{name} {version}" for name, version in inventory.versions.items()),
        ),
        *(
            (name, "not set" if value is None else value)
            for name, value in inventory.environment.items()
        ),
    ]


def _describe_cpu(cpu: Cpu) -> str:
    counts = [counted(n, noun) for n, noun in ((cpu.cores, "core"), (cpu.threads, "thread")) if n]
    sets = ", ".join(cpu.instruction_sets) or "no AVX, FMA or NEON"
    model = ", ".join([cpu.model or "model unknown", *counts])
    return (
        f"{model}, {format_bytes(cpu.ram_bytes)} RAM; {sets}. "
        "All CPU devices share these; their memory in use counts live JAX arrays."
    )
