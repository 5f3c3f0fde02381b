"""Awkward texts, and small Hugging Face tokenizers that are trained on them."""

import json

from harness import make_text
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

TEXTS = [
    "Ça va? Le garçon naïf mange une crème brûlée à Zürich. Ångström, ﬁn, e\u0301.",
    "東京は日本の首都です。我喜欢吃饺子。안녕하세요",
    "Emoji 😀👩‍👩‍👧 and flags 🇫🇷, in\ttabs\nand  lines \r\n",
    "",
    "  Special names, such as <|endoftext|>, </s>, <extra_id_0> and [SEP], in a text",
]


def json_lines(texts, key="text"):
    return "".join(json.dumps({key: text}, ensure_ascii=False) + "\n" for text in texts)


def train_tokenizer(folder, kind="bytes"):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    if kind == "no words":  # As in Llama 2 and Mixtral.
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:  # As in Llama 3 and DeepSeek-V3.
        digits = pre_tokenizers.Split(Regex(r"\p{N}{1,3}"), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([digits, pre_tokenizers.ByteLevel()])
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=["<unk>", "</s>"], show_progress=False
    )
    tokenizer.train_from_iterator([*TEXTS, make_text(300), "7" * 60, " " * 60, "ha" * 30], trainer)
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer
