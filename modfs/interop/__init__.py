"""modfs as code written for fsspec, pathlib, tf.io.gfile and asyncio expects to find it."""
