# The page, and what each run cost.
from snakelm.runtime.files import file_digest

PAGE = {"studies": STUDIES, "template": file_digest(Path(LIBRARY, "snakelm/report/page.html"))}
write_report = named("write_report", lambda: Run("report", Listing(runs=PAGE), stored=False))


rule write_report:
    """One page with every study's results."""
    input:
        studies=[file for study in STUDIES for file in getattr(rules, f"tabulate_{study}").output],
        sources=sources(write_report, RESULTS),
    output:
        page=f"{RESULTS}/report.html",
        latex=directory(f"{RESULTS}/latex"),
        usage=report(f"{RESULTS}/usage.csv", category="cost"),
        cost=report(f"{RESULTS}/cost.csv", category="cost"),
        result=f"{RESULTS}/result.json",
    log:
        f"{LOGS}/write_report.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=4_000,
        runtime=minutes(10),
    params:
        recipe=recipe(write_report),
        order=order(write_report),
    shell:
        LAUNCH
