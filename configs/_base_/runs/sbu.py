# Both papers' run.
_base_ = ["../datasets/sbu.py", "../schedules/sgd.py", "../default_runtime.py"]
