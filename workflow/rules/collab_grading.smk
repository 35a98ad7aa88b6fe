# Grades, and the collab study's tables and figure.


rule grade_sessions:
    """Grade maths symbolically, and code by its tests."""
    input:
        unpack(lambda _: {"excluded": f"{CODE_TASKS}/excluded.json"} if collab.has_code else {}),
        sample=EVALUATED,
        sessions=f"{PLAYED}/sessions.jsonl",
        sources=sources(collab.grade_sessions, BY_RULES),
    output:
        grades=f"{BY_RULES}/grades.jsonl",
        result=f"{BY_RULES}/result.json",
    log:
        f"{LOGS}/grade_sessions/{{agent}}/{{method}}/seed{{seed}}.log",
    wildcard_constraints:
        agent=one_of(collab.agents),
        method=one_of(collab.methods),
    threads: 16
    resources:
        **site.cpu_job(),
        mem_mb=64_000,
        runtime=minutes(480),
    params:
        recipe=recipe(collab.grade_sessions),
        order=order(collab.grade_sessions),
    shell:
        LAUNCH


rule judge_sessions:
    """Have the judge decide the drafts that are still open."""
    input:
        sample=EVALUATED,
        grades=rules.grade_sessions.output.grades,
        sources=sources(collab.judge_sessions, JUDGED),
    output:
        grades=f"{PLAYED}/grades.jsonl",
        result=f"{JUDGED}/result.json",
    log:
        f"{LOGS}/judge_sessions/{{agent}}/{{method}}/seed{{seed}}.log",
    wildcard_constraints:
        agent=one_of(collab.agents),
        method=one_of([] if settings.collab.judge.url else collab.methods),
    threads: 8
    resources:
        **site.gpu_job("small", 1),
        mem_mb=60_000,
        runtime=minutes(120),
    params:
        recipe=recipe(collab.judge_sessions),
        order=order(collab.judge_sessions),
    shell:
        LAUNCH_ON_GPUS


# A server that is already running takes no GPU.
use rule judge_sessions as judge_sessions_by_url with:
    wildcard_constraints:
        agent=one_of(collab.agents),
        method=one_of(collab.methods if settings.collab.judge.url else []),
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        gpu=0,


rule tabulate_collab:
    """A row per agent, method and dataset."""
    input:
        sample=EVALUATED,
        runs=expand(f"{PLAYED}/sessions.jsonl", **EVALUATIONS),
        grades=expand(f"{PLAYED}/grades.jsonl", **EVALUATIONS),
        judged=expand(f"{JUDGED}/result.json", **EVALUATIONS),
        by_rules=expand(f"{BY_RULES}/result.json", **EVALUATIONS),
        reflectors=expand(f"{REFLECTOR}/grpo/result.json", seed=EVALUATIONS["seed"]) * collab.trains,
        sources=sources(collab.tabulate_collab, COLLAB),
    output:
        **tables("collab", "summary", "methods", "sessions", "comparisons", "tokens", "runs"),
        **tables("collab", *["agents", "agent_comparisons"] * (len(collab.agents) > 1)),
        **tables("collab", *["user_vectors"] * ("rag_vector" in collab.methods)),
        **figures("collab", "sessions"),
        examples=f"{COLLAB}/examples.json",
        result=f"{COLLAB}/result.json",
    log:
        f"{LOGS}/tabulate_collab.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=4_000,
        runtime=minutes(10),
    params:
        recipe=recipe(collab.tabulate_collab),
        order=order(collab.tabulate_collab),
    shell:
        LAUNCH
