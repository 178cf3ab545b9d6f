"""Pack, on samples with labels and other fields."""

import pickle

import numpy as np
import pytest
import torch
from shard_files import all_of

import ddpstream as ds

CHATS = [
    {"input_ids": [1, 2, 3], "labels": [-100, -100, 3], "weight": [0, 0.5, 1], "kind": [7, 7, 8]},
    {"input_ids": np.array([4, 5]), "labels": torch.tensor([-100, 5]), "attention_mask": [1, 1]},
]


def whole(rows, *stages):
    for stage in (ds.RankShard(0, 1), *stages, ds.Batch(99), ds.ToTensor()):
        rows |= stage
    [batch] = rows.epoch(0)
    return batch


@pytest.mark.parametrize(
    "stages", [[], [ds.WorkerShard(2)], [ds.Map(lambda row: pickle.loads(pickle.dumps(row)))]]
)
def test_labels_and_fields_stay_with_their_tokens(stages):
    batch = whole(ds.source(CHATS) | ds.Pack(6, pad=9), *stages)
    assert batch.tokens.tolist() == [[1, 2, 3, 4, 5, 9]]
    assert batch.labels.tolist() == [[-100, 3, -100, 5, -100, -100]]
    assert batch.model_inputs()["labels"].tolist() == [[-100, -100, 3, -100, 5, -100]]
    assert {name: (part.dtype, part.tolist()) for name, part in batch.fields.items()} == {
        "kind": (torch.int64, [[7, 7, 8, 0, 0, 0]]),
        "weight": (torch.float32, [[0, 0.5, 1, 0, 0, 0]]),
    }


def test_a_loss_counts_by_the_labels_that_are_left():
    rows = ds.source([CHATS[0], {"input_ids": [4, 5, 6, 7]}]) | ds.Pack(4)
    loader = ds.Loader(rows | ds.RankShard() | ds.Batch(1) | ds.ToTensor(), accumulate=2)
    assert sorted(loader.weigh(1.0) for _ in loader) == [0.5, 1.5]


@pytest.mark.parametrize("name", ["assistant_masks", "completion_mask"])
def test_a_chat_template_s_mask_becomes_labels(name):
    batch = whole(ds.source([{"input_ids": [1, 2, 3], name: [0, 0, 1]}]) | ds.Pack(3))
    assert batch.labels.tolist() == [[-100, 3, -100]]


@pytest.mark.parametrize(
    ("policy", "tokens"), [("split", [1, 2, 3, 4, 5]), ("truncate", [1, 2, 4, 5]), ("drop", [4, 5])]
)
def test_a_sample_that_is_too_long(policy, tokens):
    batch = whole(ds.source(CHATS) | ds.Pack(2, too_long=policy))
    assert sorted(batch.tokens[batch.segments > 0].tolist()) == tokens


@pytest.mark.parametrize(
    ("samples", "pack", "message"),
    [
        (CHATS, ds.Pack(2), "sample 0 has 3 tokens.*too_long"),
        (CHATS, ds.Pack(4, cut=True), "would part answers from their prompts"),
        ([[1, 2, 3]], ds.Pack(2, too_long="error"), "has 3 tokens"),
        (CHATS, ds.Pack(4, too_long="cut"), "not one of split"),
        ([{"input_ids": [1, 2], "labels": [1]}], ds.Pack(4), '2 input_ids and 1 of "labels"'),
        ([{"input_ids": [1, 2], "text": "ab"}], ds.Pack(4), "'text' has no number for each token"),
        ([{"input_ids": [1, 0], "attention_mask": [1, 0]}], ds.Pack(4), "without padding"),
        ([{"tokens": [1]}], ds.Pack(4), "a dict with input_ids"),
    ],
)
def test_what_would_be_wrong_is_refused(samples, pack, message):
    with pytest.raises(ds.Error, match=message):
        whole(ds.source(samples) | pack)


def test_a_long_document_is_made_a_few_times_at_most():
    calls = []
    rows = ds.source(range(1)) | ds.Map(lambda n: calls.append(n) or [1] * 100_000) | ds.Pack(512)
    assert len(all_of(rows | ds.Shuffle(0))) == 196 and len(calls) <= 3


def test_bucket_sorts_mappings_by_their_tokens():
    assert [len(chat["input_ids"]) for chat in all_of(ds.source(CHATS[::-1]) | ds.Bucket())] == [
        3,
        2,
    ]
