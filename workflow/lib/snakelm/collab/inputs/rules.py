"""The catalogue that profiles are generated from."""

PERSONAS = (
    "A first-year engineering student who studies late and is short of patience.",
    "A retired schoolteacher who has taken up programming for fun.",
    "A data analyst who fits questions in between meetings.",
    "A doctoral student in biology with no formal training in mathematics.",
    "A self-taught web developer preparing for interviews.",
    "A parent who wants to understand a child's homework.",
    "An actuary who checks every step.",
    "A nurse studying for a specialist exam.",
    "A game designer who thinks in pictures.",
    "A lawyer who reads every word literally.",
    "A researcher who reads English as a second language.",
    "A competition coach who collects neat solutions.",
)

# Family | conflict group | condition | the actions, of which a user wants one
_CATALOGUE = """
rf|answer_position|giving a final result|put the result in the first sentence|put the result on the last line|state the result both first and last
rf|answer_position|solving a problem in several steps|give the result before the steps|hold the result back until the steps are done
rf|layout|listing three or more things|use bullet points|use a numbered list|keep them in one sentence
rf|layout|describing a procedure|number the steps|write it as connected prose|give each step a short bold title
rf|layout|comparing alternatives|use a table|give pros and cons as bullets|recommend one and skip the rest
rf||a reply has more than two paragraphs|add headings|use no headings|open with a one-line summary
vb|length|answering a simple question|use at most two sentences|add a sentence of background|answer, then give an example
vb|length|explaining a hard idea|stay under 120 words|take as much room as it needs|give a short version, then a long one
vb|length|I say that I am in a hurry|give only the result|give the result and the one key step
vb||ending a reply|stop without a closing remark|close with a one-line takeaway|ask whether anything is unclear
vb||starting a reply|go straight to the content|restate my question in one line|say what the plan is
vb||a point was already made|do not repeat it|recap it in a few words
ms|detail|doing algebra|show every line|show only the key transformations|name the rule behind each line
ms|detail|doing routine arithmetic|skip the working|write it out|give a rough estimate before the exact value
ms||writing formulas|use LaTeX|use plain text|put each on a line of its own
ms||a result is not a whole number|give an exact form only|give the exact form and a decimal
ms||introducing a variable|define it in words first|use a descriptive name, not one letter
ms||finishing a calculation|check it by substitution|check it by a second method|do not add a check
ms||using a theorem|state it in full|give only its name|say why its conditions hold
ms||solving a counting problem|list the cases|give the formula directly|try a small instance first
ms||solving a geometry problem|use coordinates|argue without coordinates|describe the figure first
ms||a quantity has units|carry the units through each step|attach the units only at the end
cs|comments|writing a function|add a docstring|add no docstring|put a one-line comment above it
cs|comments|code has a tricky line|comment on it inline|explain it below the code|rewrite it until it needs no comment
cs||writing Python signatures|add type hints|leave out type hints
cs||naming variables in code|use long descriptive names|use short names
cs||transforming a list in Python|use a comprehension|use an explicit loop
cs||code can get bad input|raise a specific exception|assert the preconditions|mention the assumption in prose only
cs||presenting code|give one complete block|give it in pieces with text between|put the code before any explanation
cs||a solution is a function|add a usage example|add a few assertions|add nothing after it
cs||fixing a bug|show only the changed lines|show the whole corrected program|name the cause before the fix
cs||discussing an algorithm|state its time complexity|leave out complexity unless I ask
ip|initiative|my request is ambiguous|ask one question before answering|state an assumption and go on|answer both readings
ip|initiative|a task has several parts|do one part and wait for me|do all parts at once|list the parts, then do them
ip||I make a mistake|say so bluntly|point it out gently|ask a question that reveals it
ip||you made a mistake|correct it without apologising|apologise briefly, then correct it|say what caused it
ip||my question is answered|suggest a next step|offer nothing further|offer a similar exercise
ip||you are unsure|say how confident you are|give your best answer without hedging
ec|approach|introducing a new concept|start with an example|start with the definition|start with an analogy
ec|approach|explaining why something works|give the intuition|give a rigorous argument
ec||using a technical term|define it in brackets|assume that I know it|use an everyday word instead
ec||several methods would work|show only the simplest|mention the others briefly|show the most general
ec||a common error is close by|warn me about it|do not dwell on errors
ec||answering a multiple-choice question|say why each other option fails|justify only the right option
oa|tone|talking to me|be formal|be casual|be warm and encouraging
oa|tone|I sound frustrated|acknowledge it in a sentence|ignore it and solve the problem
oa||stressing something|use bold|use no emphasis marks|start the sentence with "Note:"
oa||describing the work|say "we"|address me as "you"|use no personal pronouns
"""  # noqa: E501
RULES = [line.split("|") for line in _CATALOGUE.strip().splitlines()]


def when_then(condition: str, action: str) -> str:
    condition = " ".join(condition.split()).rstrip(".,")
    if condition.lower().startswith(("when ", "if ", "whenever ")):
        condition = condition.partition(" ")[2]
    return f"When {condition}: {' '.join(action.split()).rstrip('.')}."


def all_notes() -> list[str]:
    return [
        when_then(condition, action) for _, _, condition, *actions in RULES for action in actions
    ]
