from mmseg_svl.engine.launch import test

if __name__ == "__main__":
    test()
