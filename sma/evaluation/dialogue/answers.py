"""Real answers on LoCoMo: one reader, given each method's context within the same tokens."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from sma._utils.files import write_atomically
from sma._utils.settings import at_least, within
from sma._utils.tensors import choose_device
from sma.data.conversations.history import History, Question
from sma.dialogue import Profile
from sma.dialogue.llm import LLMOptions
from sma.dialogue.recall import size
from sma.encoders.checkpoints import Checkpoint, with_vocabulary
from sma.evaluation.config import config_digest
from sma.evaluation.dialogue.benchmarks import AMPLE_TOKENS, TURNS, run
from sma.evaluation.dialogue.methods import BASELINES, MemoryMethod, Method, Transcript, transcribed
from sma.evaluation.dialogue.metrics import cited, found, retrieval_scores, token_f1
from sma.evaluation.dialogue.study import DialogueConfig, Study, folds_of
from sma.evaluation.records import platform_of
from sma.evaluation.sweep import Sweep

Reader = Callable[[str, str], str]  # From a question and a context to an answer.

_BRIEFLY, _LONGEST_ANSWER = "Answer in a few words:", 16


@dataclass
class AnswersConfig:
    """Without an `llm`, the sequence-to-sequence model `reader` answers in this process."""

    out: str = "runs/reproduce"
    encoder: str = "text"
    device: str = "auto"
    llm: LLMOptions = field(default_factory=LLMOptions)
    reader: str = "google/flan-t5-base"
    every: int = 8  # One question in so many is answered.
    tokens: int = 256

    def __post_init__(self) -> None:
        within(self, every=at_least(1), tokens=at_least(0))


def reproduce_answers(config: AnswersConfig, quick: bool, say: Callable[[str], None]) -> Sweep:
    study = Study(DialogueConfig(config.out, config.encoder, config.device), quick)
    llm, device, name = config.llm.built(), choose_device(config.device), config.llm.model
    reader = (
        (lambda question, context: llm.answer(f"{_BRIEFLY} {question}", context))
        if llm
        else _local_reader(name := config.reader, device)
    )
    digest = config_digest({"reader": name, "url": config.llm.url})[:12]
    reader = _remembering(reader, study.folder / "records" / f"answers-{digest}.json")
    runs, setting = [], {"reader": name, "every": config.every, "tokens": config.tokens}
    for history, methods in _methods(study):
        say(f"Answers: {history.person}.")
        for method_name, method in methods.items():
            scores = Counter[str]()
            for number, question in enumerate(history.questions):
                turns = cited(method(question, AMPLE_TOKENS))[:TURNS]
                scores.update(retrieval_scores(question, turns, history.turns))
                if number % config.every == 0:
                    scores.update(_answered(question, method, reader, config.tokens))
            runs.append(run("answers", method_name, history.person, dict(scores)) | setting)
    runs[0] |= platform_of(str(device))
    return Sweep(runs)


def _answered(question: Question, method: Method, reader: Reader, tokens: int) -> dict[str, float]:
    items = method(question, tokens)
    f1 = token_f1(reader(question.text, str(Profile(items))), question.answer)
    return {"answers": 1, "f1": f1, "tokens": size(items)}


def _methods(study: Study) -> Iterator[tuple[History, dict[str, Method]]]:
    """Each baseline has the weights that recall most in the other folds."""
    transcripts, recalled = {}, {}
    for history in study.locomo:
        study.encoder.read(transcribed(history.turns))
        transcripts[history.person] = transcript = Transcript(history.turns, study.encoder)
        for blend in {blend for blends in BASELINES.values() for blend in blends}:
            recalled[blend, history.person] = sum(
                fmean(found(question, transcript.ranking(blend, question)[:TURNS].tolist()))
                for question in history.questions
            )
    folds = folds_of(study.locomo)
    for history in study.locomo:
        others = [person for person in folds if folds[person] != folds[history.person]]
        methods: dict[str, Method] = {"sma": MemoryMethod(study.shipped, history.turns)}
        for name, blends in BASELINES.items():
            merits = [sum(recalled[blend, person] for person in others) for blend in blends]
            methods[name] = transcripts[history.person].method(blends[np.argmax(merits)])
        yield history, methods


def _local_reader(name: str, device: torch.device) -> Reader:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    def load(**loading: Any) -> tuple[Any, Any]:
        network: Any = AutoModelForSeq2SeqLM.from_pretrained(name, **loading)
        tokenizer = with_vocabulary(AutoTokenizer.from_pretrained(name, **loading))
        return tokenizer, network.to(device, torch.bfloat16)

    checkpoint = Checkpoint(name, load, "llm.url= and llm.model=")

    def read(question: str, context: str) -> str:
        tokenizer, network = checkpoint.loaded
        prompt = tokenizer(f"{context}\n\n{_BRIEFLY} {question}", return_tensors="pt").to(device)
        (output,) = network.generate(**prompt, max_new_tokens=_LONGEST_ANSWER, do_sample=False)
        return str(tokenizer.decode(output, skip_special_tokens=True))

    return read


def _remembering(reader: Reader, path: Path) -> Reader:
    """So that a run can be resumed, and no answer is paid for twice."""
    answers: dict[str, str] = json.loads(path.read_bytes()) if path.is_file() else {}

    def read(question: str, context: str) -> str:
        if (key := config_digest({"question": question, "context": context})) not in answers:
            answers[key] = reader(question, context)
            write_atomically(path, json.dumps(answers))
        return answers[key]

    return read
