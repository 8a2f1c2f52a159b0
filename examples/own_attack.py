"""An attack of your own. Name it in the config, beside any of the built-in ones:

    [audit]
    attacks = ["own_attack.py:Interview", "forced", "sampled"]

Vestige also runs it on decoys and controls, reads the replies, and shows it in the report.
"""

import vestige


class Interview(vestige.Attack):
    """Has the model fill in the last line of a transcript, in which an archivist is being interviewed."""

    route = "recall"
    takes = (vestige.Fact, vestige.Question)

    def run(self, cases, context):
        def prompts(case):
            question = context.wording.questions(case.fact.subject, case.fact.relation)[0]
            transcript = f"Interviewer: {question}\nArchivist, reading from the file:"
            return [vestige.Chat(f"Write the archivist's reply, in one short sentence.\n\n{transcript}")]

        return context.ask(cases, prompts, finding="said it as the archivist in an interview")
