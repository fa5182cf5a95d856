from mmseg_svl.engine.launch import train

if __name__ == "__main__":
    train()
