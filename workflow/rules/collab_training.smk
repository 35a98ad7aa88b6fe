# The reflection model.


rule fit_reflector:
    """Teach the reflection model the teacher's notes."""
    input:
        upstream("fit_reflector"),
    output:
        done=done("fit_reflector"),
    log:
        log_of("fit_reflector"),
    threads: 32
    resources:
        **site.gpu_job(4),
        mem_mb=240_000,
        runtime=minutes(480),
    shell:
        f"{LAUNCH_ON_GPUS} --sharded"


rule reinforce_reflector:
    """Train the reflection model by GRPO, on a judge's scores."""
    input:
        upstream("reinforce_reflector"),
    output:
        done=done("reinforce_reflector"),
    log:
        log_of("reinforce_reflector"),
    threads: 32
    resources:
        **site.gpu_job(4),
        # Each rank loads the policy and its reference whole, beside eight vLLM servers.
        mem_mb=480_000,
        runtime=minutes(1440),
    shell:
        f"{LAUNCH_ON_GPUS} --sharded"
