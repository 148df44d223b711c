# The defaults of the settings that most vehicles change. docs/settings.md has them all.
# The key /** keeps the file working in any namespace.
/**:
  ros__parameters:
    model: starter
    method: auto
    device: auto
    input_size: ""
    profile: ""
    state_file: ""
    target_rate: 0.0
