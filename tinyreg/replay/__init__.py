"""Skips the Python of a call, where no program could tell.

That is so if all that the call can read is known to be inert (`world`), and if running it once
changed none of that and read no tensor's value (`trial`). The same world and the same layouts of
the arguments then give the same kernel calls, which a tape repeats.
"""

from tinyreg.replay.replayer import Replayer, as_a_whole, replayer_of, replayers
from tinyreg.replay.report import explain
from tinyreg.replay.switches import set_capture, state
from tinyreg.replay.world import Computed, World
