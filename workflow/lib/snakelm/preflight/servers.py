"""Try each server that a role names by its URL, before any job is started."""

import asyncio
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from snakelm.collab.settings.roles import Role
from snakelm.errors import SnakelmError
from snakelm.preflight.jobs import Planned
from snakelm.runtime.execution import Execution


async def _try(name: str, role: Role, execution: Execution) -> None:
    # Imported only here, because most configs name no server.
    from snakelm.collab.sessions.calls import sampling_of
    from snakelm.llm.endpoint import RemoteServer, Unreachable
    from snakelm.llm.vllm_engine import VllmEngine

    server = RemoteServer(str(role.model), str(role.url), role.api_key_env, execution)
    try:
        await server.start()
        sampling = sampling_of(role, role.room_to_reply, seed=0)
        if notes := (await VllmEngine([server], 1).dialect(sampling)).differences(sampling):
            print(f"For the {name}'s server, {role.url}, {'; '.join(notes)}.", file=sys.stderr)
    except Unreachable as error:
        print(f"warning: {error} Jobs will wait for it.", file=sys.stderr)
    except SnakelmError as error:
        raise SnakelmError(f"collab, the {name}: {error}") from None
    finally:
        await server.stop()


def check_servers(execution: Execution, due: Sequence[Planned]) -> None:
    roles = (pair for job in due for pair in job.order["settings"].get("roles", {}).items())
    distinct = {repr(role): (name, Role(**role)) for name, role in roles if role["url"]}
    impatient = execution.model_copy(update={"server_wait_minutes": 0})
    # In a thread, since Snakemake may have an event loop running in this one.
    with ThreadPoolExecutor(1) as thread:
        for name, role in distinct.values():
            thread.submit(asyncio.run, _try(name, role, impatient)).result()
