from deploy.bi import RENEW, ROOT, generated


def test_the_data_dictionary_and_the_example_definitions_are_current():
    stale = [str(path.relative_to(ROOT)) for path, text in generated().items() if path.read_text("utf-8") != text]
    assert not stale, f"A table's declaration has changed. Renew these files with: {RENEW}"
