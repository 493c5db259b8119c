"""Programs written for s3fs, on it or on its stand-in: `s3_programs.py LIBRARY PROGRAM URL`."""

import sys


def tables(url):
    import pandas

    frame, urls = pandas.DataFrame({"n": range(100)}), [f"{url}/{n}.csv" for n in range(300)]
    for each in urls:
        frame.to_csv(each)
    return sum(pandas.read_csv(each).n.sum() for each in urls)


def cube(url):
    import numpy
    import xarray

    data = xarray.Dataset({"t": ("x", numpy.arange(400 * 1024))})
    data.to_zarr(url, encoding={"t": {"chunks": [1024]}}, consolidated=False)
    return int(xarray.open_zarr(url, chunks=None, consolidated=False).t.sum())


if __name__ == "__main__":
    library, program, url = sys.argv[1:]
    if library == "modfs":
        import modfs

        modfs.install_fsspec("s3")
    print({"tables": tables, "cube": cube}[program](url))
