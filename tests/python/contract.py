"""What every indexed pipeline of numbers owes."""

import ddpstream as ds


def steps_from(samples, position, world, *stages):
    """Each step's samples over all ranks, which must take equal steps."""
    ranks = []
    for rank in range(world):
        batches = samples | ds.RankShard(rank, world)
        for stage in (*stages, ds.Batch(global_size=6)):
            batches |= stage
        ranks.append(list(batches.resume(position)))
    return [sorted(n for batch in step for n in batch) for step in zip(*ranks, strict=True)]


def check_contract(samples):
    """The steps are the same on any ranks from any position. Returns an epoch's samples."""
    steps = steps_from(samples, ds.Position(1), 1)
    saver = samples | ds.RankShard(1, 2) | ds.Batch(global_size=6)
    for step in range(len(steps)):
        for world in (1, 3, 4):
            assert steps_from(samples, saver.position_of(1, step), world) == steps[step:]
    return sorted(n for step in steps for n in step)
