# OCTDX_PROGRAMME=s3://bucket/programme.toml python -m octdx_flows.deploying
name: octdx

pull: [] # the flows are installed where the worker runs

push:
  # Without this, a run whose host died would stay Running for ever.
  - octdx_flows.deploying.put_automation:
      name: octdx-dead-host
      description: Marks a run as crashed when its heartbeats stop.
      trigger:
        type: event
        posture: Proactive
        match: { prefect.resource.id: prefect.flow-run.* }
        match_related:
          prefect.resource.role: flow
          prefect.resource.name: [score-programme, fit-model, prune]
        for_each: [prefect.resource.id]
        after: [prefect.flow-run.heartbeat]
        expect:
          - prefect.flow-run.heartbeat
          - prefect.flow-run.Completed
          - prefect.flow-run.Attention
          - prefect.flow-run.Failed
          - prefect.flow-run.Crashed
          - prefect.flow-run.Cancelled
          - prefect.flow-run.Paused
          - prefect.flow-run.Suspended
        threshold: 1
        within: 600 # seconds: over three heartbeats, even at Prefect's default of one in 180 s
      actions:
        - type: change-flow-run-state
          state: CRASHED
          message: The run's heartbeats stopped, so its host has probably died. The next run finishes its work.

deployments:
  - name: nightly
    entrypoint: octdx_flows.score_programme.score_programme
    build:
      # OCTDX_CRON and OCTDX_TIMEZONE replace these.
      - octdx_flows.deploying.read_schedule:
          id: chosen
          cron: 30 4 * * *
          timezone: UTC
    parameters:
      programme: "{{ chosen.programme }}"
    schedules:
      - slug: nightly
        cron: "{{ chosen.cron }}"
        timezone: "{{ chosen.timezone }}"
    concurrency_limit:
      limit: 1
      collision_strategy: ENQUEUE
    work_pool: &pool
      name: octdx
      job_variables:
        env: { PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30" }

  - name: on-demand
    entrypoint: octdx_flows.fit_model.fit_model
    work_pool: *pool

  - name: on-demand
    entrypoint: octdx_flows.prune.prune
    build:
      - octdx_flows.deploying.read_programme:
          id: chosen
    parameters:
      programme: "{{ chosen.programme }}"
    work_pool: *pool
