"""Encode the videos of a dataset in worker processes."""

import logging
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from rich.progress import Progress

from motionfold.data.files import get_file_signature
from motionfold.data.sources import Contents, Source
from motionfold.data.store.encoding import EncodedVideo, encode_video
from motionfold.errors import InputError

logger = logging.getLogger(__name__)

VIDEOS_PER_WORKER = 32  # Per chunk. This bounds the memory, and the work that a resume repeats.
MIN_PARALLEL_BYTES = 2**22  # A smaller dataset is read faster than a worker process starts.

Results = Iterator[EncodedVideo | InputError]


def encode_in_chunks(contents: Contents, start_index: int) -> Generator[Results]:
    """Yield the results of `encode_video` for the sources of `contents` from `start_index`.

    Each chunk of results must be consumed before the next is requested.
    """
    from joblib import Parallel, cpu_count, delayed

    sources = contents.sources[start_index:]
    worker_count = 1 if _is_small_dataset(sources) else min(cpu_count(), len(sources))
    chunk_size = worker_count * VIDEOS_PER_WORKER
    with (
        Parallel(worker_count, return_as="generator", idle_worker_timeout=5) as pool,
        Progress(disable=not logger.isEnabledFor(logging.INFO)) as progress,
    ):
        task_id = progress.add_task("Preparing", total=len(contents.sources), completed=start_index)

        def track_progress(results: Results) -> Results:
            for result in results:
                yield result
                progress.advance(task_id)

        encode = delayed(encode_video)
        for start in range(0, len(sources), chunk_size):
            results = pool(
                encode(source, contents.dtype, contents.skeletons, contents.max_points)
                for source in sources[start : start + chunk_size]
            )
            yield track_progress(results)


def _is_small_dataset(sources: Sequence[Source]) -> bool:
    paths = {path for source in sources for path in source.files}
    if not all(map(Path.is_file, paths)):
        return False
    return sum(get_file_signature(path)[0] for path in paths) <= MIN_PARALLEL_BYTES
