"""Our weights as transformers' RobertaPreLayerNorm, which is the same architecture under other names."""

from typing import Any

import torch
from torch import Tensor

from baitless.model.heads import Classifier, MaskedLanguageModel

_BODY = "roberta_prelayernorm"
_IN_BLOCK = {
    "attention_norm": "attention.LayerNorm",
    "attention_out": "attention.output.dense",
    "feed_forward_norm": "intermediate.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
}
_ELSEWHERE = {
    "encoder.embeddings.tokens": f"{_BODY}.embeddings.word_embeddings",
    "encoder.embeddings.positions": f"{_BODY}.embeddings.position_embeddings",
    "encoder.embeddings.norm": f"{_BODY}.embeddings.LayerNorm",
    "encoder.final_norm": f"{_BODY}.LayerNorm",
}
_CLASSIFIER_HEAD = {"head.dense": "classifier.dense", "head.out": "classifier.out_proj"}
_LANGUAGE_HEAD = {
    "head": "lm_head",
    "head.dense": "lm_head.dense",
    "head.norm": "lm_head.layer_norm",
    "head.decoder": "lm_head.decoder",
}


def _renamed(model: Classifier | MaskedLanguageModel) -> dict[str, Tensor]:
    names = _ELSEWHERE | (_CLASSIFIER_HEAD if isinstance(model, Classifier) else _LANGUAGE_HEAD)
    weights = {}
    for name, tensor in model.state_dict().items():
        module, kind = name.rsplit(".", 1)
        if module in names:
            weights[f"{names[module]}.{kind}"] = tensor
            continue
        index, part = module.removeprefix("encoder.layers.").split(".")
        block = f"{_BODY}.encoder.layer.{index}"
        if part == "qkv":
            for role, third in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                weights[f"{block}.attention.self.{role}.{kind}"] = third
        else:
            weights[f"{block}.{_IN_BLOCK[part]}.{kind}"] = tensor
    # RoBERTa counts positions from the padding id plus one, and adds a token type.
    positions, zeros = f"{_BODY}.embeddings.position_embeddings.weight", torch.zeros(1, model.config.d_model)
    weights[positions] = torch.cat([zeros, weights[positions]])
    weights[f"{_BODY}.embeddings.token_type_embeddings.weight"] = zeros
    if isinstance(model, MaskedLanguageModel):
        weights.setdefault("lm_head.decoder.weight", model.encoder.embeddings.tokens.weight)
        weights["lm_head.decoder.bias"] = model.head.bias
    return weights


def to_huggingface(model: Classifier | MaskedLanguageModel) -> Any:
    """The transformers model that gives the same logits."""
    import transformers

    ours = model.config
    config = transformers.RobertaPreLayerNormConfig(
        vocab_size=ours.vocab_size,
        hidden_size=ours.d_model,
        num_hidden_layers=ours.n_layers,
        num_attention_heads=ours.n_heads,
        intermediate_size=ours.d_ff,
        hidden_act="gelu_pytorch_tanh",
        hidden_dropout_prob=ours.dropout,
        attention_probs_dropout_prob=ours.attention_dropout,
        max_position_embeddings=ours.max_seq_len + 1,
        type_vocab_size=1,
        layer_norm_eps=ours.layer_norm_eps,
        pad_token_id=ours.pad_token_id,
        bos_token_id=1,
        eos_token_id=2,
        tie_word_embeddings=ours.tie_mlm_head,
        id2label={0: "legitimate", 1: "phishing"},
        label2id={"legitimate": 0, "phishing": 1},
    )
    if isinstance(model, Classifier):
        theirs = transformers.RobertaPreLayerNormForSequenceClassification(config)
    else:
        theirs = transformers.RobertaPreLayerNormForMaskedLM(config)
    theirs.load_state_dict(_renamed(model))
    return theirs.eval()
