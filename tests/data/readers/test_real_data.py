import pytest

from vestige.data.readers import read_facts, read_subgraphs

SUBGRAPHS = "paper-targets/yago3-10_unlearn_200_qwen.json"


@pytest.mark.parametrize(
    ("name", "count", "first_subject"),
    [
        ("codex-s", 34_715, "Leonhard Euler"),
        ("codex-s/valid_negatives.txt", 1_827, "Mike Myers"),
        ("yago/valid.txt", 5_000, "Mikheil_Khutsishvili"),
        ("yago/sample.tsv.gz", 217_510, "'s-Hertogenbosch"),
        (SUBGRAPHS, 200, "Gilford _New_Hampshire"),
        ("paper-targets/yago3-10_selected_relations.json", 332, "Peter_Gustav_Lejeune_Dirichlet"),
        ("paper-targets/yago3-10_utility_samples_loc_True_k_3_qwen.json", 2_000, "Carrollton _Illinois"),
    ],
)
def test_every_fact_is_read(shared_data, name, count, first_subject):
    facts = read_facts(shared_data / name).facts
    assert (len(facts), facts[0].subject) == (count, first_subject)


def test_the_papers_subgraphs(shared_data):
    subgraphs = read_subgraphs(shared_data / SUBGRAPHS)
    assert sum(target.relation == "isLocatedIn" for target, _ in subgraphs) == 177
    assert sum(len(edges) for _, edges in subgraphs) == 4_020
    assert subgraphs[0][1][0][1:] == pytest.approx((0.53668, 0.90630), abs=1e-5)
