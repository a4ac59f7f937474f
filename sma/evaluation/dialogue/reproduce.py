"""The jobs behind the dialogue tables, and those that need a language model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from statistics import fmean
from typing import Any

import torch

from sma._utils.errors import look_up
from sma._utils.settings import at_least, within
from sma._utils.tensors import choose_device, resolved_device
from sma.dialogue import Profile
from sma.dialogue.llm import LLM, LLMOptions, faithful
from sma.dialogue.recall import size
from sma.dialogue.training import remembered
from sma.encoders.checkpoints import Checkpoint, with_vocabulary
from sma.evaluation.dialogue import benchmarks, judgement
from sma.evaluation.dialogue.benchmarks import TURNS, Method, Transcript, cited, recalled
from sma.evaluation.dialogue.study import DialogueConfig, Study, Tally, folds_of, summed
from sma.evaluation.fingerprint import digest, fingerprint
from sma.evaluation.jobs import limited_threads, platform_of
from sma.evaluation.sweep import Sweep, keep, kept, recover

_BRIEFLY, _LONGEST_ANSWER = "Answer in a few words:", 16
_WRITER, _JUDGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-large-mnli"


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
    """One reader answers from each method's context, within the same tokens."""
    study = Study(DialogueConfig(config.out, config.encoder, config.device), quick)
    llm, device = config.llm.built(), choose_device(config.device)
    reader = config.llm.model if llm else config.reader
    local = _pretrained("Seq2SeqLM", config.reader, "llm.url= and llm.model=")

    def read(question: str, context: str) -> str:
        if llm:
            return llm.answer(question, context)
        network, tokenizer = local.loaded
        prompt = tokenizer(f"{context}\n\n{question}", return_tensors="pt").to(device)
        generate = network.to(device, torch.bfloat16).generate
        (output,) = generate(**prompt, max_new_tokens=_LONGEST_ANSWER, do_sample=False)
        return str(tokenizer.decode(output, skip_special_tokens=True))

    def answer(question: str, context: str) -> str:
        """Each is kept, so that a run can be resumed and none is paid for twice."""
        key = f"answers/{digest([reader, config.llm.url, question, context])}"
        if not kept(key, study.folder):
            keep(key, study.folder, [{"answer": read(question, context)}])
        return str(kept(key, study.folder)[0]["answer"])

    setting = {"reader": reader, "every": config.every, "tokens": config.tokens}
    runs = [run | setting for run in summed(_answers(study, config, answer, say))]
    runs[0] |= platform_of(str(device))
    return Sweep(runs)


def _answers(
    study: Study, config: AnswersConfig, answer: Callable[[str, str], str], say: Callable[..., None]
) -> Iterator[Tally]:
    transcripts, totals = {}, {}  # The baselines are tuned for the turns that they recall.
    for history in study.locomo:
        benchmarks.read_spoken(history, study)
        transcripts[history.person] = transcript = Transcript(history.turns, study.encoder)
        for blend in chain(*benchmarks.BASELINES.values()):
            best = (transcript.ranking(blend, q)[:TURNS].tolist() for q in history.questions)
            hits = map(benchmarks.hits_among, history.questions, best)
            totals[blend, history.person] = {"evidence": sum(map(fmean, hits))}
    for history in study.locomo:
        person, folds = history.person, folds_of(study.locomo)
        say(f"Answers: {person}.")
        core = remembered(study.shipped, history.turns)
        methods: dict[str, Method] = {"sma": partial(recalled, core)}
        for name, blend in benchmarks.tuned_blends(totals, folds, person).items():
            methods[name] = partial(transcripts[person].context, blend)
        for name, method in methods.items():
            for question in history.questions:
                turns = cited(method(question, benchmarks.AMPLE_TOKENS))[:TURNS]
                scores = benchmarks.retrieval_scores(question, turns, history.turns)
                yield "answers", name, person, scores
            for question in history.questions[:: config.every]:
                items = method(question, config.tokens)
                said = answer(f"{_BRIEFLY} {question.text}", str(Profile(items)))
                f1 = benchmarks.token_f1(said, question.answer)
                yield "answers", name, person, {"answers": 1, "f1": f1, "tokens": size(items)}


def _pretrained(task: str, name: str, offline: str = "a machine that is online") -> Checkpoint:
    """A network and its tokenizer, which are loaded on first use."""

    def load(**loading: Any) -> tuple[Any, Any]:
        import transformers

        network = getattr(transformers, f"AutoModelFor{task}").from_pretrained(name, **loading)
        return network, with_vocabulary(transformers.AutoTokenizer.from_pretrained(name, **loading))

    return Checkpoint(name, load, offline)


class _LocalLLM(LLM):
    """The same prompts, to a model in this process."""

    def __init__(self, generate: Any) -> None:
        super().__init__("http://localhost", _WRITER)
        self._generate = generate

    def _reply(self, instruction: str, text: str, tokens: int) -> str:
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
        (output,) = self._generate(messages, max_new_tokens=tokens, do_sample=False)
        return str(output["generated_text"][-1]["content"]).strip() or " "


def false_recall(study: Study) -> Iterator[Tally]:
    """A small LLM rewords each context's first fact, and a judge asks whether its turn says so."""
    from transformers import logging, pipeline

    logging.set_verbosity_error()
    network, tokenizer = _pretrained("CausalLM", _WRITER).loaded
    writer = pipeline("text-generation", network, tokenizer=tokenizer, device="cpu")
    network, tokenizer = _pretrained("SequenceClassification", _JUDGE).loaded
    judge: Any = pipeline("text-classification", network, tokenizer=tokenizer, device="cpu")
    reword = cache(_LocalLLM(writer).reworded)

    @cache
    def unsupported(fact: str, turn: str) -> bool:
        verdict = judge({"text": turn, "text_pair": fact}, truncation=True)
        return bool(verdict["label"] != "entailment")

    for persona, model, _ in judgement.held_out(study):
        history = persona.history
        for name, reward in {"sma": None, "sma, reward": model}.items() if persona.planted else ():
            persona.model.reward = reward
            for question in history.questions:
                items = recalled(persona.plain, question, benchmarks.TOKENS)
                for fact in [item for item in items if item.kind != "turn"][:1]:
                    turn = history.turns[cited([fact])[-1]].content
                    wording = reword(fact.text, turn)
                    false = wording is not None and unsupported(wording, turn)
                    passes = wording is not None and faithful(wording, fact.text, turn)
                    scores = {"facts": 1, "misjudged": unsupported(fact.text, turn)}
                    scores |= {"unchecked": false, "reworded": passes, "false": false and passes}
                    yield "false", name, history.person, scores
        persona.model.reward = None


JOBS = {
    "baselines": benchmarks.baselines,
    "left out": benchmarks.left_out,
    "cross-validated": benchmarks.cross_validated,
    "ablations": benchmarks.ablations,
    "judgement": judgement.judgement,
    "confaide": judgement.confaide,
    "false recall": false_recall,
    "latency": benchmarks.latency,
    "horizons": benchmarks.horizons,
}


def reproduce_dialogue(study: Study, say: Callable[[str], None]) -> Sweep:
    """The `JOBS` are kept and found again as a stream's jobs are."""
    keys = {
        name: f"dialogue-{name}-{digest([study.digest, fingerprint(job.__module__)])}"
        for name, job in JOBS.items()
    }
    wanted = {name: look_up("method", name, keys) for name in study.config.methods or JOBS}
    recover(keys.values(), ["dialogue"], study.folder)
    for name, key in wanted.items():
        if not kept(key, study.folder):
            say(f"Dialogue: {name}.")
            with limited_threads(1):
                runs = [run | {"key": key} for run in summed(JOBS[name](study))]
            runs[0] |= platform_of(resolved_device(study.config.device))
            keep(key, study.folder, runs)
    return Sweep([run for key in keys.values() for run in kept(key, study.folder)])
