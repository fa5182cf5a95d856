from mmseg_svl.cli import loading

with loading():
    from mmseg_svl.cli.launch import test

if __name__ == "__main__":
    test()
