"""Tiny models of transformers, and their right loss."""

import torch
import transformers

SIZES = {"vocab_size": 32, "hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.5}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2}
DOCUMENTS = [[(7 * i + 3 * k) % 31 + 1 for k in range(2 + 5 * i % 7)] for i in range(9)]


def llama():
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES))


def gpt2():
    torch.manual_seed(0)
    config = transformers.GPT2Config(**SIZES, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    return transformers.GPT2LMHeadModel(config)


def bert(kind=transformers.BertForSequenceClassification):
    torch.manual_seed(0)
    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    return kind(transformers.BertConfig(**SIZES, **no_dropout))


def padded(documents):
    x = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, documents)], batch_first=True)
    return {"input_ids": x, "attention_mask": x > 0, "labels": x.masked_fill(x == 0, -100)}
