"""Run `retroscope ingest`, and SIGKILL it at one step of the second commit that holds events.

Usage: python -m tests.support.dying_ingest STEP ingest ...
"""

import os
import signal
import sys
from pathlib import Path

STEPS = (
    "before the block",
    "with the block unpublished",
    "before the manifest",
    "with the manifest unpublished",
    "before the offsets",
    "after the offsets",
)


def main(step, *arguments):
    from retroscope.blockstore.files import Files
    from retroscope.cli import app as cli
    from retroscope.ingest.kafka.faust_app import IngestApp

    publish, rename, commit_positions = Files.publish, Path.replace, IngestApp.commit_positions
    blocks = 0

    def reach(name):
        if name == step and blocks >= 2:
            os.kill(os.getpid(), signal.SIGKILL)

    def publish_or_die(files, name, data):
        nonlocal blocks
        blocks += name.startswith("blocks/")
        reach(f"before the {name.partition('s/')[0]}")
        publish(files, name, data)

    def rename_or_die(draft, target):
        reach(f"with the {draft.parent.name[:-1]} unpublished")
        return rename(draft, target)

    async def commit_positions_or_die(app, positions):
        reach("before the offsets")
        await commit_positions(app, positions)
        reach("after the offsets")

    Files.publish, Path.replace, IngestApp.commit_positions = publish_or_die, rename_or_die, commit_positions_or_die
    return cli.main(arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
