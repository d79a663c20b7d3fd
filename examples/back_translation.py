"""Paraphrase sentences by translating them to another language and back, with Google's FLAN-T5.

This example is optional. It needs `pip install transformers sentencepiece torch`, and downloads
the model (about 1 GB) on its first run.
"""

import argparse
import time
from functools import partial

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from tinyreg import transforms

SENTENCES = [
    "The film was much better than I had expected.",
    "We waited an hour for a table, and the soup was cold.",
    "Please send me the bill before Friday.",
    "My phone stopped working after two days.",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sentences", nargs="*", default=SENTENCES)
parser.add_argument("--model", default="google/flan-t5-base", help="a hub name or a folder")
parser.add_argument("--through", default="German", help="the language in between")
args = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(args.model)
model = AutoModelForSeq2SeqLM.from_pretrained(args.model)


def translate(source, target, text):
    prompt = tokenizer(f"Translate {source} to {target}: {text}", return_tensors="pt")
    tokens = model.generate(**prompt, max_new_tokens=4 * prompt.input_ids.shape[1])
    return tokenizer.decode(tokens[0], skip_special_tokens=True)


paraphrase = transforms.BackTranslation(
    forward=partial(translate, "English", args.through),
    backward=partial(translate, args.through, "English"),
)

seconds = []
for epoch in (1, 2):  # the second one finds every sentence in the cache
    start = time.perf_counter()
    paraphrases = paraphrase(args.sentences)
    seconds.append(time.perf_counter() - start)
    print(f"epoch {epoch}: {seconds[-1]:.4f} s")
for sentence, result in zip(args.sentences, paraphrases, strict=True):
    print(f"\n   {sentence}\n-> {result}")

changed = sum(old != new for old, new in zip(args.sentences, paraphrases, strict=True))
print("\nWhat this shows")
print(f"- {changed} of {len(paraphrases)} sentences changed. Check that each keeps its meaning.")
print(f"- Translating took {seconds[0]:.2f} s, and reading the cache {seconds[1]:.4f} s.")
