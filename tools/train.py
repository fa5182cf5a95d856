from mmseg_svl.cli import loading

with loading():
    from mmseg_svl.cli.launch import train

if __name__ == "__main__":
    train()
