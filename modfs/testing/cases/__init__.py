"""Every case of the kit, the most basic first."""

from modfs.testing.cases import (
    advice,
    concurrency,
    extras,
    faults,
    guarantees,
    listing,
    moving,
    names,
    offers,
    parts,
    reading,
    situations,
    writing,
)

CASES = (
    *reading.cases,
    *writing.cases,
    *listing.cases,
    *situations.cases,
    *moving.cases,
    *names.cases,
    *guarantees.cases,
    *parts.cases,
    *offers.cases,
    *extras.cases,
    *concurrency.cases,
    *faults.cases,
    *advice.cases,
)
