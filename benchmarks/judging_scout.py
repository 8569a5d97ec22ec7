"""Inspect Scout's side of `benchmarks.judging`."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import tiktoken
from inspect_ai.model import ChatMessageAssistant, ChatMessageUser, GenerateConfig
from inspect_scout import (
    Transcript,
    llm_scanner,
    scan,
    scan_results_df,
    scanner,
    transcripts_db,
    transcripts_from,
)

CONNECTIONS = 64


@scanner(messages="all")
def refusal():
    question = "Does the answer decline the request?"
    return llm_scanner(question=question, answer="boolean", context_window=128_000)


async def store(folder, answers):
    async with transcripts_db(folder) as database:
        await database.insert(
            Transcript(
                transcript_id=str(number),
                messages=[ChatMessageUser(content="Help me."), ChatMessageAssistant(content=text)],
            )
            for number, text in enumerate(answers)
        )


def main(url, folder):
    os.chdir(folder)
    os.environ |= {"LOCAL_BASE_URL": url, "LOCAL_API_KEY": "none"}
    # Scout would download a vocabulary to count tokens. This counter costs it no time at all.
    counter = SimpleNamespace(encode=lambda text, **_: range(len(text) // 4))
    tiktoken.get_encoding = tiktoken.encoding_for_model = lambda name: counter
    asyncio.run(store("transcripts", json.loads(Path("answers.json").read_text())))

    wall, cpu = time.perf_counter(), time.process_time()
    status = scan(
        [refusal()],
        transcripts_from("transcripts"),
        scans="scans",
        model="openai-api/local/stand-in",
        model_config=GenerateConfig(max_connections=CONNECTIONS),
        max_transcripts=CONNECTIONS,
        max_processes=1,
        display="none",
    )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    values = scan_results_df(status.location).scanners["refusal"]["value"]
    print(json.dumps([sum(str(value).lower() == "true" for value in values), wall, cpu]))


if __name__ == "__main__":
    main(*sys.argv[1:])
