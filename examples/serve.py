"""Answers many questions at once, by continuous batching over a paged cache."""

import sys
import time

import paddle
from chat import Chat, parser_for
from tqdm import tqdm

from paddle_opencl.llm import Decoder, Request

QUESTIONS = [
    "Why is the sky blue?",
    "Name a fruit.",
    "What is the capital of France?",
    "Write one sentence about a lighthouse keeper who is afraid of the dark.",
    "How many legs does a spider have?",
    "Translate 'good morning' into Spanish.",
    "What does a compiler do?",
    "Give me three tips for sleeping well, and keep each of them to a few words.",
    "Who wrote Hamlet?",
    "Why do leaves turn red in autumn?",
]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    parser.add_argument("--batch", type=int, default=8, help="the most requests at once")
    parser.add_argument("--capacity", type=int, help="the most tokens in the cache")
    parser.set_defaults(tokens=48)
    options = parser.parse_args()

    paddle.set_device("opencl")
    chat = Chat(options.model)
    decoder = Decoder(chat.folder, options.precision, options.batch, options.capacity)
    requests = [Request(chat.prompt_for(each), options.tokens) for each in options.questions]
    for request in requests:
        try:
            decoder.add(request)
        except ValueError as error:
            request.error = error
    start = time.perf_counter()
    answered = (each for each in decoder.run() if each.done)
    tokens = sum(
        len(each.answer) for each in tqdm(answered, total=sum(not each.error for each in requests), unit="answer")
    )
    speed = tokens / (time.perf_counter() - start)
    for question, request in zip(options.questions, requests):
        print(f"> {question}\n{request.error or chat.tokenizer.decode(request.answer)}\n")
    print(f"{speed:.0f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except ValueError as error:
        sys.exit(str(error))
