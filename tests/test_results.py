import re

from tools.results import INDEX, PAGE, ROOT, build_model_index, fill_tables


def test_the_results_page_shows_every_record_as_it_is():
    page = PAGE.read_text()
    assert fill_tables(page) == page
    assert fill_tables(re.sub(r'\.json\) \|.*', '.json) | stale |', page)) == page
    assert all(f'(../results/{path.name})' in page for path in ROOT.glob('results/*.json'))


def test_the_model_index_is_current_and_names_configs_that_exist():
    from modelindex import load

    assert INDEX.read_text() == build_model_index()
    models = load(str(INDEX)).models
    assert len(models) > 0
    assert all((ROOT / model.config).is_file() for model in models)
