# Simulated users, and grading.


rule draw_sample:
    """Choose the profiles and problems."""
    input:
        upstream("draw_sample"),
    output:
        done=done("draw_sample"),
    log:
        log_of("draw_sample"),
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(10),
    shell:
        LAUNCH


rule check_code_tasks:
    """Find the code tasks that cannot be graded, before any session."""
    input:
        upstream("check_code_tasks"),
    output:
        done=done("check_code_tasks"),
    log:
        log_of("check_code_tasks"),
    localrule: True
    threads: 4
    resources:
        mem_mb=8_000,
        runtime=minutes(60),
    shell:
        LAUNCH


rule run_sessions:
    """Play every session of one method."""
    input:
        upstream("run_sessions"),
    output:
        done=done("run_sessions"),
    log:
        log_of("run_sessions"),
    threads: 32
    resources:
        **site.gpu_job(4),
        mem_mb=240_000,
        runtime=minutes(1440),
    shell:
        LAUNCH_ON_GPUS


rule grade_sessions:
    """Grade maths symbolically, and code by its tests."""
    input:
        upstream("grade_sessions"),
    output:
        done=done("grade_sessions"),
    log:
        log_of("grade_sessions"),
    threads: 16
    resources:
        **site.cpu_job(),
        mem_mb=64_000,
        runtime=minutes(480),
    shell:
        LAUNCH


rule judge_sessions:
    """Have the judge decide the drafts that are still open."""
    input:
        upstream("judge_sessions"),
    output:
        done=done("judge_sessions"),
    log:
        log_of("judge_sessions"),
    threads: 8
    resources:
        **site.gpu_job(1),
        mem_mb=60_000,
        runtime=minutes(120),
    shell:
        LAUNCH_ON_GPUS


rule judge_pack:
    """Judge the open drafts of several runs, with one start of the judge's model."""
    input:
        upstream("judge_pack"),
    output:
        done=done("judge_pack"),
    log:
        log_of("judge_pack"),
    threads: 8
    resources:
        **site.gpu_job(1),
        mem_mb=60_000,
        runtime=minutes(240),
    shell:
        LAUNCH_ON_GPUS


rule run_sessions_by_url:
    """Play every session through servers that are already running, which takes no GPU."""
    input:
        upstream("run_sessions_by_url"),
    output:
        done=done("run_sessions_by_url"),
    log:
        log_of("run_sessions"),
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(1440),
    shell:
        LAUNCH


rule judge_sessions_by_url:
    """Judge through servers that are already running, which takes no GPU."""
    input:
        upstream("judge_sessions_by_url"),
    output:
        done=done("judge_sessions_by_url"),
    log:
        log_of("judge_sessions"),
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(1440),
    shell:
        LAUNCH
