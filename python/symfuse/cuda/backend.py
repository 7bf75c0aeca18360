"""CUDA as the tuner and the passes see it."""

from symfuse.backends import Backend
from symfuse.cuda import alignment, emitter, folding, ranker, settings, target, timing

BACKEND = Backend(
    tile=ranker.tile,
    sizes=lambda program, schedule, device: settings.read(program, schedule, device).sizes,
    emit=emitter.emit,
    rank=ranker.rank,
    extra_kernel=1.07,
    details=target.default_details,
    checked=target.checked,
    runnable=timing.launches,
    loader=timing.loader,
    scratch=lambda program, schedule, device: settings.read(program, schedule, device).scratch_bytes(program),
    retarget=target.retarget,
    guards=(folding.keep_on_device, alignment.keep_aligned),
)
