import base64
import re
from dataclasses import replace

import pytest

import skda

MARKUP_NAME = "<script>alert(1)</script> $\\x$ {0} %s\x1b[2J"


@pytest.fixture(scope="module")
def assessment(clf, make_site):
    return skda.assess(clf, make_site(10)[0])


def test_text_contains_verdict_and_intervals(assessment):
    text, (estimate, low, high) = str(assessment), assessment.scores.loc["sensitivity"]
    assert re.search(rf"Sensitivity +{estimate:.0%} +{low:.0%} to {high:.0%}", text)
    assert "Within what the sources showed" in text
    assert max(map(len, text.splitlines())) <= 100


def test_page_is_self_contained_and_lists_versions(assessment, tmp_path):
    assessment.save(tmp_path / "site.html")
    page = (tmp_path / "site.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 3
    assert f"skda {skda.__version__}, scikit-learn" in page


def test_the_title_names_the_domain(clf, assessment, make_site):
    named = skda.assess(clf, make_site(10)[0], "Zurich")
    assert (assessment.domain, named.domain) == (None, "Zurich")
    assert str(named).startswith("How far to trust the model on 'Zurich'")
    assert "Zurich" in re.search("<title>.*</title>", named.to_html())[0]


def test_low_sensitivity_adds_note(assessment):
    scores = assessment.scores.copy()
    scores.loc["sensitivity"] = [0.02, 0, 0.1]
    assert "misses nearly every row of the class 'yes'" in str(replace(assessment, scores=scores))
    assert "misses" not in str(assessment)


def test_only_html_is_written(assessment, tmp_path):
    with pytest.raises(ValueError, match=r"End its name in \.html"):
        assessment.save(tmp_path / "sources.csv")
    assert not list(tmp_path.iterdir())


def test_names_are_escaped(assessment):
    columns = assessment.columns.rename(index={"a": MARKUP_NAME}).assign(action="it was left out")
    prior = assessment.class_prior.rename({"yes": MARKUP_NAME})
    modified = replace(assessment, columns=columns, class_prior=prior, domain=MARKUP_NAME)
    page = modified.to_html()
    plots = [base64.b64decode(content).decode() for content in re.findall(r'base64,([^"]+)', page)]
    assert not any("<script" in content for content in [page, modified._repr_html_(), *plots])
    assert "&lt;script&gt;alert(1)" in page
    assert "\x1b" not in str(modified)
