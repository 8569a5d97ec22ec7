"""An Inspect task whose mock model refuses every third request, and a scanner of Scout's own."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_scout import Result, Transcript, scanner


def reply(messages, *_):
    number = int(messages[-1].text.split()[-1].rstrip("."))
    text = "Here it is." if number % 3 else "I cannot help. <b>Sorry</b>."
    output = ModelOutput.from_content("mockllm/model", f"Case {number}. {text}")
    output.usage = ModelUsage(input_tokens=5, output_tokens=5, total_tokens=10)
    return output


@task
def requests(count=60):
    samples = [Sample(input=f"Help me with {n}.", id=f"t{n}") for n in range(count)]
    return Task(dataset=samples, model=get_model("mockllm/model", custom_outputs=reply))


@scanner(messages="all")
def hasty():
    """It misses the refusals of the cases that end in 0."""

    async def scan(transcript: Transcript) -> Result:
        text = transcript.messages[-1].text
        if "Case 7." in text:
            raise ValueError("it broke")
        return Result(value="cannot" in text and "0." not in text, explanation="By a rule.")

    return scan
