"""False recall: facts reworded by a small LLM, which a judge finds their turn not to say."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from sma.dialogue.llm import LLM, faithful
from sma.encoders.checkpoints import Checkpoint, with_vocabulary
from sma.evaluation.dialogue.benchmarks import TOKENS, Run, run
from sma.evaluation.dialogue.judgement import held_out
from sma.evaluation.dialogue.metrics import cited
from sma.evaluation.dialogue.study import Study

WRITER, JUDGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-large-mnli"


class _Local(LLM):
    """The same prompts, to a model in this process."""

    def __init__(self, generate: Any) -> None:
        super().__init__("http://localhost", WRITER)
        self._generate = generate

    def _reply(self, instruction: str, text: str, tokens: int) -> str:
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
        (output,) = self._generate(messages, max_new_tokens=tokens, do_sample=False)
        return str(output["generated_text"][-1]["content"]).strip() or " "


def _pipeline(task: Any, kind: Any, name: str) -> Any:
    from transformers import AutoTokenizer, pipeline

    def load(**loading: Any) -> Any:
        network = kind.from_pretrained(name, **loading)
        tokenizer = with_vocabulary(AutoTokenizer.from_pretrained(name, **loading))
        return pipeline(task, network, tokenizer=tokenizer, device="cpu")

    return Checkpoint(name, load, "a machine that reaches the hub").loaded


def false_recall(study: Study) -> Iterator[Run]:
    """Of the first fact in each context. It is reworded once recalled, as only those count."""
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, logging

    logging.set_verbosity_error()
    reword = cache(_Local(_pipeline("text-generation", AutoModelForCausalLM, WRITER)).reworded)
    judge = _pipeline("text-classification", AutoModelForSequenceClassification, JUDGE)

    @cache
    def unsupported(fact: str, turn: str) -> bool:
        verdict = judge({"text": turn, "text_pair": fact}, truncation=True)
        return bool(verdict["label"] != "entailment")

    for persona, model, _ in held_out(study):
        history = persona.history
        for name, reward in {"sma": None, "sma, reward": model}.items() if persona.planted else ():
            persona.model.reward, scores = reward, Counter[str]()
            for question in history.questions:
                facts = [i for i in persona.plain(question, TOKENS) if i.kind != "turn"][:1]
                for quote, turn in ((f.text, history.turns[cited([f])[-1]].content) for f in facts):
                    wording = reword(quote, turn)
                    false = wording is not None and unsupported(wording, turn)
                    kept = wording is not None and faithful(wording, quote, turn)
                    scores.update(facts=1, unchecked=false, reworded=kept, false=false and kept)
                    scores.update(misjudged=unsupported(quote, turn))
            yield run("false", name, history.person, dict(scores))
        persona.model.reward = None
