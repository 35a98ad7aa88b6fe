"""What the due jobs reserve, if each runs to its time limit once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from snakelm.preflight.disk import disk_needed
from snakelm.preflight.jobs import Planned


@dataclass(frozen=True)
class Tariff:
    """Service units per hour for one share, and the cores and memory that a share covers."""

    factor: float
    cores: float
    megabytes: float


# From NCSA's user guide for Delta. A share is one GPU, or on `cpu` one core.
TARIFFS = {
    "cpu": Tariff(1, 1, 2_000),
    "gpuA40x4": Tariff(0.5, 16, 62_500),
    "gpuA100x4": Tariff(1, 16, 62_500),
    "gpuA100x8": Tariff(1.5, 16, 250_000),
    "gpuH200x8": Tariff(3, 12, 250_000),
}
VARIANTS = {"": 1.0, "interactive": 2.0, "preempt": 0.5}


def service_units(resources: Mapping[str, Any], gpus: int) -> float | None:
    """None on a partition that is not Delta's."""
    name, _, variant = resources["slurm_partition"].partition("-")
    if name not in TARIFFS or variant not in VARIANTS:
        return None
    tariff = TARIFFS[name]
    shares = (
        gpus,
        resources["threads"] / tariff.cores,
        resources["mem_mb"] / tariff.megabytes,
    )
    return max(1.0, max(shares) * tariff.factor * VARIANTS[variant] * resources["runtime"] / 60)


def describe_cost(due: Sequence[Planned]) -> str:
    lines = ["Reserved at most, for one attempt of each job:"]
    submitted = {job.submitted_as: job for job in due if job.submitted_as}.values()
    for study in sorted({job.study for job in submitted}):
        jobs = [job for job in submitted if job.study == study]
        hours = sum(job.gpus * job.resources["runtime"] / 60 for job in jobs)
        units = [service_units(job.resources, job.gpus) for job in jobs]
        charge = "" if None in units else f", {sum(filter(None, units)):,.0f} Delta service units"
        lines.append(f"  {study}: {len(jobs)} SLURM jobs, {hours:,.0f} GPU-hours{charge}")
    return "\n".join([*lines, f"Disk: {disk_needed(due)}"])
