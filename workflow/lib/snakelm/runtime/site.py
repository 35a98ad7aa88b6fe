"""Where the workflow runs: this machine, or a SLURM cluster under one allocation."""

import getpass
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from snakelm.errors import SnakelmError
from snakelm.runtime.devices import visible_gpus

RUNS_PER_PACK, RUNS_PER_GPU = 16, 3
PROFILE_KEYS = {f"{kind}_gpu_partition" for kind in ("small", "large", "spare")}
PROFILE_KEYS |= {"runs_per_pack", "runs_per_gpu"}
_DELTA_ACCOUNT = re.compile(r"(.+)-delta-(gpu|cpu)")


@dataclass(frozen=True)
class Allocation:
    gpu: str | None = None
    cpu: str | None = None


def choose_allocation(accounts: list[str], wanted: str | None) -> Allocation:
    """Delta splits an allocation into a GPU and a CPU account; elsewhere one account does both."""
    on_delta: dict[str, dict[str, str]] = {}
    for match in filter(None, map(_DELTA_ACCOUNT.fullmatch, accounts)):
        on_delta.setdefault(match[1], {})[match[2]] = match[0]
    found = {code: Allocation(**kinds) for code, kinds in on_delta.items()}
    found = found or {account: Allocation(account, account) for account in accounts}
    choices = ", ".join(sorted(found)) or "none"
    if wanted is None:
        usable = [allocation for allocation in found.values() if allocation.gpu]
        if len(usable) == 1:
            return usable[0]
        raise SnakelmError(f"account: must be set, as in --config account=CODE; yours: {choices}")
    named = _DELTA_ACCOUNT.fullmatch(wanted.lower())
    allocation = found.get(named[1] if named else wanted.lower())
    if allocation is None:
        raise SnakelmError(f"account: {wanted} is not one of your allocations; allowed: {choices}")
    if allocation.gpu is None:
        raise SnakelmError(f"account: {wanted} has no GPU account")
    return allocation


def _own_accounts() -> list[str] | None:
    """None where no cluster answers."""
    if not shutil.which("sacctmgr"):
        return None
    query = ["sacctmgr", "-nP", "show", "associations", f"user={getpass.getuser()}"]
    listing = subprocess.run([*query, "format=account"], capture_output=True, text=True)
    return None if listing.returncode else sorted(set(listing.stdout.split()))


def queued_jobs() -> set[str]:
    """The ids of this user's waiting and running SLURM jobs."""
    query = ["squeue", "--noheader", f"--user={getpass.getuser()}", "--format=%i"]
    listing = subprocess.run(query, capture_output=True, text=True)
    if listing.returncode:
        raise SnakelmError(f"`squeue` cannot list your jobs: {listing.stderr.strip()}")
    return set(listing.stdout.split())


def _count(defaults: Mapping[str, Any], name: str, usual: int) -> int:
    if not (text := str(defaults.get(name, usual))).isdecimal() or not int(text):
        raise SnakelmError(f"{name}: must be a whole number, 1 or more")
    return int(text)


class Site:
    def __init__(
        self, account: str | None, device: str, defaults: Mapping[str, Any], inside_job: bool
    ) -> None:
        """`defaults` are the profile's default resources; a cluster's name a partition."""
        self.is_cluster = inside_job or "slurm_partition" in defaults
        self.runs_per_pack = _count(defaults, "runs_per_pack", RUNS_PER_PACK)
        self.runs_per_gpu = _count(defaults, "runs_per_gpu", RUNS_PER_GPU)
        self._defaults = defaults
        # Away from the cluster only a dry run is possible, and that needs no account.
        self._accounts = _own_accounts() if self.is_cluster and not inside_job else None
        self._allocation = Allocation()
        if self._accounts is not None:
            self._allocation = choose_allocation(self._accounts, account)
        self.device = device
        if device == "auto":
            self.device = "cuda" if self.is_cluster or visible_gpus() else "cpu"

    @property
    def reaches_cluster(self) -> bool:
        return self._accounts is not None

    def require_cluster(self, wanted: set[Any]) -> None:
        """Check that jobs can be submitted to the `wanted` partitions."""
        if wanted and self.is_cluster:
            if self._accounts is None:
                raise SnakelmError("account: `sacctmgr` cannot list your accounts; is SLURM up?")
            query = ["sinfo", "--all", "--noheader", "--format=%R"]
            known = sorted(
                set(subprocess.run(query, capture_output=True, text=True).stdout.split())
            )
            for name in {name for names in wanted for name in names.split(",")} - set(known):
                cause = f"this cluster has no partition {name}; allowed: {', '.join(known)}"
                raise SnakelmError(f"slurm_partition in the profile: {cause}")

    def _place(self, kind: str) -> dict[str, Any]:
        """Only a job with a `kind` is submitted."""
        if not self.is_cluster:
            return {}
        account = self._allocation.cpu if kind == "cpu" else self._allocation.gpu
        partition = self._defaults.get(f"{kind}_partition", self._defaults.get("slurm_partition"))
        # Snakemake would evaluate each default for each job, and for the disk, size every input.
        unused = dict.fromkeys(self._defaults.keys() & PROFILE_KEYS) | {"disk_mb": 1000}
        place = {"kind": kind, "slurm_partition": partition}
        return unused | place | ({"slurm_account": account} if account else {})

    def gpu_job(self, kind: Literal["small", "large", "spare"], gpus: int) -> dict[str, Any]:
        # Without `nodes`, SLURM may spread the GPUs over several nodes, and the job then fails.
        resources = {"gpu": gpus, "nodes": 1} if self.is_cluster else {"gpu": gpus}
        return resources | self._place(f"{kind}_gpu")

    def gpu_share(self, kind: Literal["small", "spare"] = "small") -> dict[str, Any]:
        """For a member of a pack. A group adds up numbers, and leaves a text as it is."""
        if not self.is_cluster:
            return {"slots": int(self.device == "cuda")}
        place = self._place(f"{kind}_gpu")
        return {"gres": "gpu:1", "slots": 1} | place

    def cpu_job(self) -> dict[str, Any]:
        if self._allocation.gpu and not self._allocation.cpu:
            return self.gpu_share("spare")
        return self._place("cpu")
