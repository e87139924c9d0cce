"""The examples of docs/spark.md."""

import doctest

from tests.pages import ROOT, blocks


def test_the_examples_run_and_give_what_is_shown(spark, tmp_path):
    batch, stream = blocks((ROOT / "docs" / "spark.md").read_text(), "python")
    session = doctest.DocTestParser().get_doctest(batch, {"spark": spark}, "the block", None, 0)
    assert (
        not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
        .run(session, clear_globs=False)
        .failed
    )
    names = session.globs
    names["trips"].coalesce(1).write.parquet(str(tmp_path / "trips"))
    exec(stream.replace('"/data/', f'"{tmp_path}/'), names)
    try:
        names["query"].processAllAvailable()
    finally:
        names["query"].stop()
    written = spark.read.parquet(str(tmp_path / "regions"))
    assert sorted(written.collect()) == sorted(names["regions"].select(written.columns).collect())
